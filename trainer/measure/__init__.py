"""Measure models on labelled hosts: accuracy, its intervals, and comparisons."""
