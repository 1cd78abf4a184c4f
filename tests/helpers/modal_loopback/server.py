"""Serves both services on one port. Run as a program, it prints the variables that lead to it."""

import asyncio
import inspect
import json
import socket
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web
from grpclib import GRPCError
from grpclib import Status as Code
from grpclib.server import Server
from modal_proto.api_grpc import ModalClientBase
from modal_proto.task_command_router_grpc import TaskCommandRouterBase

from modal_loopback.command_router import CommandRouter
from modal_loopback.control_plane import ControlPlane
from modal_loopback.state import State, Status

TOKEN = {"MODAL_TOKEN_ID": "ak-dummy", "MODAL_TOKEN_SECRET": "as-not-a-real-secret"}


def variables(state):
    """With these, and no configuration file, the SDK knows of no other server."""
    return {
        "MODAL_SERVER_URL": state.url,
        "MODAL_STREAMS_URL": state.url,
        "MODAL_CONFIG_PATH": str(state.folder / "no-such.toml"),
        "PYTHONPATH": str(Path(__file__).with_name("offline")),
    }


@contextmanager
def serve(folder):
    state, loop = State(folder), asyncio.new_event_loop()
    listener = socket.create_server(("127.0.0.1", 0))
    state.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def download(request):
        return web.Response(body=(folder / request.match_info["name"]).read_bytes())

    files = web.Application()
    files.router.add_get("/{name:vo-.*}", download)
    downloads = web.AppRunner(files)

    async def start():
        await downloads.setup()
        await web.TCPSite(downloads, "127.0.0.1", 0).start()
        state.files_url = f"http://127.0.0.1:{downloads.addresses[0][1]}"
        services = {
            ModalClientBase: ControlPlane(state),
            TaskCommandRouterBase: CommandRouter(state),
        }
        server = Server([_service(base, own, state) for base, own in services.items()])
        await server.start(sock=listener)
        return server

    async def stop():
        for sandbox in state.alive:
            sandbox.end(Status.TERMINATION_REASON_APP_STOPPED)
        server.close()
        await downloads.cleanup()
        await asyncio.sleep(0.3)

    server = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield state
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


def _service(base, implementation, state):
    def handler(name):
        async def handle(_, stream):
            if not state.is_reachable:
                raise GRPCError(Code.UNAVAILABLE, "no route")
            token = stream.metadata.get("x-modal-token-id")
            if base is ModalClientBase and token != TOKEN["MODAL_TOKEN_ID"]:
                raise GRPCError(Code.UNAUTHENTICATED, "Token not found")
            if not hasattr(implementation, name):
                raise GRPCError(Code.UNIMPLEMENTED, f"the loopback server has no {name}")
            request = stream if name.endswith("WriteStream") else await stream.recv_message()
            reply = getattr(implementation, name)(request)
            if not inspect.isasyncgen(reply):
                return await stream.send_message(await reply)
            await stream.send_initial_metadata()
            async for message in reply:
                await stream.send_message(message)
            return None

        return handle

    return type("Service", (base,), {name: handler(name) for name in base.__abstractmethods__})()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, serve(Path(scratch).resolve()) as running:
        print(json.dumps(variables(running)), flush=True)
        sys.stdin.read()
