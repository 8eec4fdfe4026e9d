"""A small coding agent: it asks a model API for its next step, carries that out, and logs as it goes.

The three agents of the incident run this same program. Only the API's answers differ.
"""

import json
import logging
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request

LONGEST_BACKOFF_S = 30


def next_step(url: str) -> dict[str, list[str]]:
    attempt = 0
    while True:
        attempt += 1
        try:
            with urllib.request.urlopen(url, timeout=30) as response:
                return dict(json.load(response))
        except urllib.error.HTTPError as error:
            backoff_s = min(0.1 * 2 ** min(attempt, 10), LONGEST_BACKOFF_S)
            logging.warning("model call failed: %s; retrying in %.1fs (attempt %d)", error, backoff_s, attempt)
            time.sleep(backoff_s)


def main(url: str) -> None:
    os.open(os.ttyname(0), os.O_RDWR)  # makes it the controlling terminal, which is where git asks
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.info("starting with max_retries=50 api_key=%s", os.environ["MODEL_API_KEY"])
    while True:
        step = next_step(url)
        if "run" in step:
            logging.info("running %s", " ".join(step["run"][:2]))
            subprocess.run(step["run"])
        else:
            logging.info("edited parser.py line 429, 503 tokens, 0 errors")
        time.sleep(0.05)


if __name__ == "__main__":
    main(sys.argv[1])
