rate: ???
hydra:
  job:
    chdir: true
