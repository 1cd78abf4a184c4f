"""Runs a Sandbox's commands, and carries their streams. Methods are named for their RPCs."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

from grpclib import GRPCError
from grpclib import Status as Code
from modal_proto import task_command_router_pb2 as router

from modal_loopback.state import Execution

_CHUNK_BYTES = 1 << 20
_JOB_START_S = 1.0


class CommandRouter:
    def __init__(self, state):
        self.state = state

    async def TaskExecStart(self, request):
        sandbox = self.state.sandboxes[f"sb{request.task_id[2:]}"]
        if sandbox.reason:
            raise GRPCError(Code.NOT_FOUND, "Sandbox has shut down")
        program, *arguments = map(sandbox.localized, request.command_args)
        if program.endswith("modal-sandbox-fs-tools"):
            arguments.insert(0, str(Path(__file__).with_name("file_tool.py")))
        process = await asyncio.create_subprocess_exec(
            sys.executable,  # the only program that Profine starts
            *arguments,
            cwd=sandbox.localized(request.workdir or sandbox.definition.workdir),
            env=self._environment(sandbox, request),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
        execution = self.state.executions[request.exec_id] = Execution(process, arguments)
        sandbox.executions.append(execution)
        streams = enumerate((process.stdout, process.stderr))
        execution.pumps = [asyncio.create_task(_pump(execution, *stream)) for stream in streams]
        if "run" in arguments and self.state.end_jobs_with:
            reason = self.state.end_jobs_with.pop(0)
            asyncio.get_running_loop().call_later(_JOB_START_S, sandbox.end, reason)
        return router.TaskExecStartResponse()

    async def TaskExecStdioRead(self, request):
        execution, number = self.state.executions[request.exec_id], request.file_descriptor
        output, offset = execution.output[number], request.offset
        while offset < len(output) or not execution.ended[number]:
            if data := bytes(output[offset : offset + _CHUNK_BYTES]):
                offset += len(data)
                yield router.TaskExecStdioReadResponse(data=data)
            else:
                async with execution.changed:
                    await execution.changed.wait()
                if not self.state.is_reachable:
                    raise GRPCError(Code.UNAVAILABLE, "no route")

    async def TaskExecStdinWrite(self, request):
        stdin = self.state.executions[request.exec_id].process.stdin
        await _write(stdin, request.data)
        if request.eof:
            stdin.close()
        return router.TaskExecStdinWriteResponse()

    async def TaskExecStdinWriteStream(self, messages):
        async for message in messages:
            if message.HasField("start"):
                stdin = self.state.executions[message.start.exec_id].process.stdin
            elif message.HasField("end"):
                stdin.close()
            else:
                await _write(stdin, message.data)
        return router.TaskExecStdinWriteStreamResponse()

    async def TaskExecWait(self, request):
        code = await self.state.executions[request.exec_id].process.wait()
        return router.TaskExecWaitResponse(**{"signal": -code} if code < 0 else {"code": code})

    def _environment(self, sandbox, request):
        env = {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}
        env["XDG_CACHE_HOME"] = str(self.state.folder / "user-cache")
        for secret_id in sandbox.definition.secret_ids:
            env |= self.state.secrets[secret_id]
        for source in request.secret_sources:
            env |= self.state.secrets[source.secret_id] if source.secret_id else source.env.contents
        return {name: sandbox.localized(value) for name, value in {**env, **request.env}.items()}


async def _write(stdin, data):
    try:
        stdin.write(data)
        await stdin.drain()
    except ConnectionError as error:
        raise GRPCError(Code.FAILED_PRECONDITION, "stdin is closed") from error


async def _pump(execution, number, stream):
    while not execution.ended[number]:
        data = await stream.read(_CHUNK_BYTES)
        execution.output[number] += data
        execution.ended[number] = not data
        async with execution.changed:
            execution.changed.notify_all()
