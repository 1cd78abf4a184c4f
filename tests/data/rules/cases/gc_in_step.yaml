script: imports model loop
shows: not collections
fixes:
  plain:
    code: "    gc.collect()"
    change: &counting
      import math: |-
        import gc as garbage
        import gc
        collections = []
        garbage.callbacks[:] = [lambda phase, info: info["generation"] == 2 and running and collections.append(1)]
        running = False
      "for x, y in batches:": "garbage.collect()\nrunning = True\nfor x, y in batches:"
    becomes: "import gc as garbage\ncollections"
  an alias, sharing a line: { code: "    del loss; garbage.collect()", change: *counting, becomes: "    del loss" }
  in a helper:
    profiled: true
    code: "    tidy()"
    change: { <<: *counting, "dtypes = set()": "dtypes = set()\ndef tidy():\n    gc.collect()" }
    becomes: "def tidy():\n    pass"
declines:
  collection is off: { like: plain, code: "\ngc.disable()", because: is off }
quiet:
  now and then: { like: plain, change: { "    gc.collect()": "    if y[0]: gc.collect()" } }
  after training: { like: plain, change: { "    gc.collect()": "gc.collect()" } }
  a young generation: { like: plain, change: { "    gc.collect()": "    gc.collect(0)" } }
  waiting for memory: { like: plain, change: { "    gc.collect()": "    while is_short(): gc.collect()" } }
