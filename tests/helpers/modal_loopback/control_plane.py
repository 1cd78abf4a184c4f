"""Apps, images, secrets, Volumes and the life of Sandboxes. Methods are named for their RPCs."""

import asyncio
import base64
import contextlib
import hashlib
import json
import subprocess
import sys
import time

from google.protobuf.empty_pb2 import Empty
from grpclib import GRPCError
from grpclib import Status as Code
from modal_proto import api_pb2 as api

from modal_loopback.state import Sandbox, Status, new_id

_GPUS = "T4 L4 A10 L40S A100-40GB A100-80GB H100! H200 B200".split()


def _access_token():
    claims = json.dumps({"exp": time.time() + 3600}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode()}.x"


class ControlPlane:
    def __init__(self, state):
        self.state = state
        self._tasks = []

    async def AppGetOrCreate(self, request):
        return api.AppGetOrCreateResponse(app_id="ap-1")

    async def AuthTokenGet(self, request):
        return api.AuthTokenGetResponse(token=_access_token())

    async def EnvironmentGetOrCreate(self, request):
        metadata = {"name": "main", "settings": {"image_builder_version": "2025.06"}}
        return api.EnvironmentGetOrCreateResponse(environment_id="en-1", metadata=metadata)

    async def WorkspaceNameLookup(self, request):
        return api.WorkspaceNameLookupResponse(username="tests")

    async def WorkspaceBillingRates(self, request):
        if not self.state.rates:
            raise GRPCError(Code.PERMISSION_DENIED, "not an administrator")
        return api.WorkspaceBillingRatesResponse(rates=self.state.rates)

    async def ImageGetOrCreate(self, request):
        digest = hashlib.sha256(request.image.SerializeToString(deterministic=True)).hexdigest()
        self.state.images[f"im-{digest[:22]}"] = request.image
        return api.ImageGetOrCreateResponse(image_id=f"im-{digest[:22]}")

    async def ImageJoinStreaming(self, request):
        image, state = self.state.images[request.image_id], self.state
        log = "Resolving\nno-such-package was not found\n" * ("no-such-package" in str(image))
        for command in image.dockerfile_commands if state.runs_build_commands else ():
            if command.startswith("RUN python -c"):
                own = command.replace("RUN python", sys.executable, 1)
                log += subprocess.run(own, shell=True, capture_output=True, text=True).stderr
        state.build_log = log or state.build_log
        kind = api.GenericResult
        status = kind.GENERIC_STATUS_FAILURE if log else kind.GENERIC_STATUS_SUCCESS
        yield api.ImageJoinStreamingResponse(result=kind(status=status), eof=True)

    async def ImageBuildChainGet(self, request):
        moment = {"seconds": int(time.time())}
        step = {"builder_app_id": "ap-1", "started_at": moment, "finished_at": moment}
        return api.ImageBuildChainGetResponse(build_steps=[step])

    async def AppFetchLogs(self, request):
        return api.AppFetchLogsResponse(batches=[{"items": [{"data": self.state.build_log}]}])

    async def SecretGetOrCreate(self, request):
        if (name := request.deployment_name) and f"st-{name}" not in self.state.secrets:
            raise GRPCError(Code.NOT_FOUND, f"Secret '{name}' not found")
        secret_id = f"st-{name}" if name else new_id("st")
        keys = self.state.secrets.setdefault(secret_id, dict(request.env_dict))
        metadata = api.SecretMetadata(keys=keys)
        return api.SecretGetOrCreateResponse(secret_id=secret_id, metadata=metadata)

    async def VolumeGetOrCreate(self, request):
        return api.VolumeGetOrCreateResponse(volume_id=f"vo-{request.deployment_name}")

    async def MountBatchedCheckExistence(self, request):
        missing = [digest for digest in request.sha256_hex_hashes if digest not in self.state.blobs]
        return api.MountBatchedCheckExistenceResponse(missing_sha256_hex_hashes=missing)

    async def MountPutFile(self, request):
        if request.WhichOneof("data_oneof"):
            self.state.blobs[request.sha256_hex] = request.data
        return api.MountPutFileResponse(exists=request.sha256_hex in self.state.blobs)

    async def VolumePutFiles(self, request):
        for file in request.files:
            path = self.state.folder / request.volume_id / file.filename.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.state.blobs[file.sha256_hex])
            self.state.volume_uploads.append(path.name)
        self.state.volume_batches.append(len(request.files))
        return Empty()

    async def VolumeRemoveFile(self, request):
        (self.state.folder / request.volume_id / request.path.lstrip("/")).unlink()
        return Empty()

    async def VolumeGetFile2(self, request):
        name = f"{request.volume_id}/{request.path.lstrip('/')}"
        if not (self.state.folder / name).is_file():
            raise GRPCError(Code.NOT_FOUND, request.path)
        size, url = (self.state.folder / name).stat().st_size, f"{self.state.files_url}/{name}"
        return api.VolumeGetFile2Response(get_urls=[url], size=size, start=0, len=size)

    async def VolumeListFiles(self, request):
        top = self.state.folder / request.volume_id
        if not (top / request.path).exists():
            raise GRPCError(Code.NOT_FOUND, request.path)
        files = [(path, path.stat()) for path in (top / request.path).rglob("*") if path.is_file()]
        entries = [
            api.FileEntry(
                path=str(path.relative_to(top)),
                type=api.FileEntry.FILE,
                size=status.st_size,
                mtime=int(status.st_mtime),
            )
            for path, status in files
        ]
        yield api.VolumeListFilesResponse(entries=entries)

    async def SandboxCreate(self, request):
        definition, sandbox_id = request.definition, new_id("sb")
        if definition.resources.gpu_config.gpu_type not in _GPUS:
            raise GRPCError(Code.INVALID_ARGUMENT, "invalid GPU type")
        if self.state.refusal:
            raise GRPCError(Code.RESOURCE_EXHAUSTED, self.state.refusal)
        if not definition.entrypoint_args:  # Modal would run the image's own, which may end at once
            raise GRPCError(Code.INVALID_ARGUMENT, "no command keeps this Sandbox alive")
        folders = {m.mount_path: self.state.folder / m.volume_id for m in definition.volume_mounts}
        folders[definition.workdir] = self.state.folder / sandbox_id[:9]
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        sandbox = Sandbox(sandbox_id, definition, list(request.tags), folders)
        self.state.sandboxes[sandbox_id] = sandbox
        self._tasks.append(asyncio.create_task(sandbox.enforce_timeouts()))
        return api.SandboxCreateResponse(sandbox_id=sandbox_id, metadata={"app_id": "ap-1"})

    async def SandboxGetTaskId(self, request):
        task_id = f"ta{request.sandbox_id[2:]}" if self.state.has_capacity else ""
        return api.SandboxGetTaskIdResponse(task_id=task_id)

    async def TaskGetCommandRouterAccess(self, request):
        return api.TaskGetCommandRouterAccessResponse(url=self.state.url, jwt=_access_token())

    async def SandboxListPage(self, request):
        found = [s for s in self.state.alive if all(tag in s.tags for tag in request.tags)]
        return api.SandboxListPageResponse(sandboxes=[{"sandbox": {"id": s.id}} for s in found])

    async def SandboxTagsGet(self, request):
        return api.SandboxTagsGetResponse(tags=self.state.sandboxes[request.sandbox_id].tags)

    async def SandboxTerminate(self, request):
        self.state.sandboxes[request.sandbox_id].end(Status.TERMINATION_REASON_USER_TERMINATED)
        return api.SandboxTerminateResponse()

    async def SandboxWait(self, request):
        sandbox = self.state.sandboxes[request.sandbox_id]
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(sandbox.done.wait(), request.timeout)
        return api.SandboxWaitResponse(result=sandbox.result)

    async def SandboxGetStatus(self, request):
        reason = self.state.sandboxes[request.sandbox_id].reason
        state = Status.STATE_TERMINATED if reason else Status.STATE_READY
        facts = {"termination_reason": reason, "is_running": not reason}
        status = Status(state=state, message=self.state.last_words if reason else "", **facts)
        return api.SandboxGetStatusResponse(status=status)
