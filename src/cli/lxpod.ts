#!/usr/bin/env node
import { addCheckCommand } from './commands/check.ts';
import { addDoctorCommand } from './commands/doctor.ts';
import { addImageCommand } from './commands/image.ts';
import { addFieldsCommand } from './commands/fields.ts';
import { addRunCommand } from './commands/run.ts';
import { addServeCommand } from './commands/serve.ts';
import { main, newProgram } from './main.ts';

const program = newProgram('lxpod').description('Run Kubernetes Pods as LXC containers on LXD or Incus.');

// Each command declares its flags in commands/, and imports its work only when it runs.
addRunCommand(program);
addServeCommand(program);
addCheckCommand(program);
addImageCommand(program);
addDoctorCommand(program);
addFieldsCommand(program);

await main(program);
