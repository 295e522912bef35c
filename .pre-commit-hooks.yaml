- id: tenantry-check
  name: tenantry check
  description: Find alerts that always fire, never fire or go blind
  entry: tenantry check
  # pre-commit cannot install from a Cargo workspace, so tenantry must be on PATH.
  language: system
  files: \.(ya?ml|json|rules?)$
  # A rule is judged together with the recording rules and alerts in files that did not change.
  pass_filenames: false
