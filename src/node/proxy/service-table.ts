import { oldestFirst } from '../../kube/types/meta.ts';
import { renderChanges, Table } from '../../runtime/firewall/ruleset.ts';
import {
  type Claim,
  claimsOf,
  renderBase,
  renderClaims,
  renderRoute,
  SERVICE_TABLES,
  type TableConfig,
} from './nftables.ts';
import type { Route } from './routes.ts';

/** What the table of one IP family should hold. An update renders only the routes that it names, and their rivals' claims. */
export class ServiceTable {
  readonly id: string;
  readonly #config: TableConfig;
  readonly #routes = new Map<Route, Claim[]>();
  readonly #groups = new Map<string, Set<Claim>>();

  constructor(config: TableConfig) {
    this.id = SERVICE_TABLES[config.stack.family];
    this.#config = config;
  }

  /** Exchanges routes, and returns the commands that do the same in the kernel. It skips those of the other family. */
  update(removed: readonly Route[], added: readonly Route[]): string[] {
    const { stack } = this.#config;
    const oldRoutes = removed.filter((route) => this.#routes.has(route));
    const newRoutes = added.filter(({ family }) => family === stack.family);
    for (const route of newRoutes) this.#routes.set(route, claimsOf(route, stack));
    const claimsIn = (routes: Route[]): Claim[] => routes.flatMap((route) => this.#routes.get(route) ?? []);
    const [oldClaims, newClaims] = [claimsIn(oldRoutes), claimsIn(newRoutes)];
    const groups = new Set([...oldClaims, ...newClaims].map(({ group }) => group));

    const before = this.#render(oldRoutes, groups);
    for (const route of oldRoutes) this.#routes.delete(route);
    for (const claim of oldClaims) this.#groups.get(claim.group)?.delete(claim);
    for (const claim of newClaims)
      this.#groups.set(claim.group, (this.#groups.get(claim.group) ?? new Set()).add(claim));
    for (const group of groups) if (this.#groups.get(group)?.size === 0) this.#groups.delete(group);
    return renderChanges(before, this.#render(newRoutes, groups));
  }

  /** The whole table. */
  render(): Table {
    const table = this.#render(this.#routes.keys(), this.#groups.keys());
    renderBase(table, this.#config);
    return table;
  }

  #render(routes: Iterable<Route>, groups: Iterable<string>): Table {
    const table = new Table(this.id);
    for (const route of routes) renderRoute(table, route);
    for (const group of groups) {
      const claims = [...(this.#groups.get(group) ?? [])];
      renderClaims(
        table,
        claims.sort((a, b) => oldestFirst(a.route.service, b.route.service)),
      );
    }
    return table;
  }
}
