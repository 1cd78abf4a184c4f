script: imports
prelude: "import os\nresult = torch.ones(1)\n"
shows: '"CUDA_LAUNCH_BLOCKING" not in os.environ'
fixes:
  assigned: { code: "os.environ[\"CUDA_LAUNCH_BLOCKING\"] = \"1\"", becomes: "\"cpu\"\nresult" }
  a default: { code: "os.environ.setdefault('CUDA_LAUNCH_BLOCKING', '1'); os.getcwd()", becomes: "\nos.getcwd()" }
  in main:
    code: |
      from os import environ
      if __name__ == "__main__":
          environ["CUDA_LAUNCH_BLOCKING"] = "1"
          print()
    becomes: ":\n    print()"
quiet:
  "off": { like: assigned, change: { '"1"': '"0"' } }
  behind a flag: { like: in main, change: { '__name__ == "__main__"': args.debug } }
  another table: settings["CUDA_LAUNCH_BLOCKING"] = "1"
