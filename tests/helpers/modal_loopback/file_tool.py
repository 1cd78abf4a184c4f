"""What the SDK runs in a Sandbox to read or write a file."""

import json
import shutil
import sys
from pathlib import Path

if __name__ == "__main__":
    ((operation, details),) = json.loads(sys.argv[1]).items()
    path = Path(details["path"])
    try:
        if operation == "ReadFile":
            sys.stdout.buffer.write(path.read_bytes())
        else:
            with path.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
    except OSError as error:
        sys.exit(json.dumps({"error_kind": "Io", "message": error.strerror}))
