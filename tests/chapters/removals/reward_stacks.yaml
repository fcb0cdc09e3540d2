- claim: stacks-disagree
  file: rewards/specification.py
  old: '"stacks" / f"{name}.yaml"'
  new: '"stacks" / "paper.yaml"'
