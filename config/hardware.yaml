# Values of --hardware.
local:
  description: This machine, on whichever device the script chooses
  runner: local
