"""siamedge doctor"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 1 if there is a problem. Put the output in any bug report."


def run(arguments: argparse.Namespace) -> int:
    from siamedge.doctor.checks import diagnose

    status = 0
    for finding in diagnose():
        print(f"{finding.status:8}{finding.topic:14}{finding.detail}", flush=True)
        if finding.fix:
            print(f"{'':22}fix: {finding.fix}", flush=True)
        status |= finding.status == "problem"
    return status
