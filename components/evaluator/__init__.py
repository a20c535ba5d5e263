"""Evaluator: score the exported model, apply the gate and write the report."""
