"""The requests that the rating page's script makes, without a browser."""

import requests


class Client:
    def __init__(self, page):
        self.origin, _, self.token = page.url.partition("/?token=")

    def post(self, path, body, headers=None):
        return requests.post(self.origin + path, json=body, headers={"X-Token": self.token} | (headers or {}))

    def open_tab(self):
        """Returns the pair that a new tab is dealt, if any."""
        return self.post("/open", {}).json()["pair"]

    def rate(self, pair, rating, headers=None):
        return self.post("/rating", {"id": pair["id"], "rating": rating, "was": pair["rating"]}, headers).status_code
