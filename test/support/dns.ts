import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import dns from 'dns-packet';

/** Starts a resolver over UDP. `respond(question)` returns the fields of a reply, or of several, or a promise of them. */
export async function startResolver(respond, { address = '127.0.0.1', port = 0 } = {}) {
  const asked = [];
  let isOpen = true;
  const socket = createSocket('udp4', (query, peer) => void answer(query, peer));
  const answer = async (query, peer) => {
    const { id, questions } = dns.decode(query);
    asked.push(questions[0].name);
    for (const fields of [await respond(questions[0])].flat())
      if (isOpen) socket.send(dns.encode({ type: 'response', id, questions, ...fields }), peer.port, peer.address);
  };
  await once(socket.bind(port, address), 'listening');
  const close = () => {
    isOpen = false;
    socket.close();
  };
  return { address, port: socket.address().port, asked, close };
}

export const addressAnswer = (name, data, ttl = 60) => ({ answers: [{ type: 'A', name, data, ttl }] });
