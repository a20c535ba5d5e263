# Give the same file to the stages before and after the Trainer.
preset: accurate
train:
  accelerator: gpu
