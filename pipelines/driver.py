"""Runs the DAG under kfp.local. It is a process of its own, so that all KFP prints goes to a log file."""

import json
import sys

from kfp import local

from shardline.pipelines.dag import pipeline

if __name__ == "__main__":
    local.init(runner=local.SubprocessRunner(use_venv=False), pipeline_root=sys.argv[1])
    pipeline(**json.load(sys.stdin))
