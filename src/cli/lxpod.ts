import { moveNamespaceAfterCommand } from './api-command.ts';
import { addApplyCommand } from './commands/apply.ts';
import { addCheckCommand } from './commands/check.ts';
import { addCompletionCommand } from './commands/completion.ts';
import { addCpCommand } from './commands/cp.ts';
import { addDeleteCommand } from './commands/delete.ts';
import { addDescribeCommand } from './commands/describe.ts';
import { addDoctorCommand } from './commands/doctor.ts';
import { addAttachCommand, addExecCommand } from './commands/exec.ts';
import { addFieldsCommand } from './commands/fields.ts';
import { addGetCommand } from './commands/get.ts';
import { addImageCommand } from './commands/image.ts';
import { addLabelCommand } from './commands/label.ts';
import { addLogsCommand } from './commands/logs.ts';
import { addPolicyCommand } from './commands/policy.ts';
import { addPortForwardCommand } from './commands/port-forward.ts';
import { addRunCommand } from './commands/run.ts';
import { addServeCommand } from './commands/serve.ts';
import { addTopCommand } from './commands/top.ts';
import { addWaitCommand } from './commands/wait.ts';
import { main, newProgram } from './main.ts';

const program = newProgram('lxpod').description('Run Kubernetes Pods as LXC containers on LXD or Incus.');

// Each command declares its flags in commands/, and imports its work only when it runs.
addRunCommand(program);
addApplyCommand(program);
addGetCommand(program);
addDescribeCommand(program);
addLogsCommand(program);
addExecCommand(program);
addAttachCommand(program);
addCpCommand(program);
addPortForwardCommand(program);
addWaitCommand(program);
addTopCommand(program);
addLabelCommand(program);
addDeleteCommand(program);
addServeCommand(program);
addCheckCommand(program);
addPolicyCommand(program);
addImageCommand(program);
addDoctorCommand(program);
addFieldsCommand(program);
addCompletionCommand(program);

moveNamespaceAfterCommand(process.argv);
await main(program);
