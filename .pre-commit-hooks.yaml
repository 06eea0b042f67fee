- id: portledger
  name: Check host ports
  description: Finds host port clashes in manifests, overlays, charts, Compose files and quadlets.
  entry: portledger check
  language: node
  # A clash is between files, so it checks the repository and not only what has changed.
  args: ["."]
  pass_filenames: false
  always_run: true
