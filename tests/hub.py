"""A scripted Hugging Face hub, with as much of its API as `datasets` needs to stream JSON Lines."""

import hashlib
import json
from dataclasses import dataclass

from aiohttp import web
from scripted import Server


@dataclass(frozen=True)
class Commit:
    id: str
    date: str
    content: bytes  # The content of `train.jsonl`.


def _dataset_of(request):
    return f"{request.match_info['owner']}/{request.match_info['name']}"


class Hub(Server):
    """Serves data sets that each consist of one file, `train.jsonl`."""

    def __init__(self, host="127.0.0.1"):
        self.commits = {}  # The commits of each data set, newest first.
        super().__init__(host=host)

    def commit(self, dataset, date, rows):
        """Add a version of `dataset` that holds these rows, and return the id of its commit."""
        content = "".join(json.dumps(row) + "\n" for row in rows).encode()
        commit = Commit(hashlib.sha1(date.encode() + content).hexdigest(), f"{date}T00:00:00.000Z", content)
        self.commits.setdefault(dataset, []).insert(0, commit)
        return commit.id

    def add_routes(self, app):
        api = "/api/datasets/{owner}/{name}"
        app.router.add_get(api, self._info)
        app.router.add_get(api + "/revision/{revision}", self._info)
        app.router.add_get(api + "/commits/{revision}", self._history)
        app.router.add_get(api + "/tree/{revision}", self._tree)
        app.router.add_post(api + "/paths-info/{revision}", self._tree)
        app.router.add_get("/datasets/{owner}/{name}/resolve/{revision}/{file:.*}", self._file)
        app.router.add_get("/{other:.*}", self._no_entry)

    def _commit_of(self, request):
        revision = request.match_info.get("revision", "main")
        for commit in self.commits[_dataset_of(request)]:
            if revision in ("main", commit.id):
                return commit
        raise web.HTTPNotFound(headers={"X-Error-Code": "RevisionNotFound"})

    async def _info(self, request):
        files = [{"rfilename": "train.jsonl"}]
        return web.json_response({"id": _dataset_of(request), "sha": self._commit_of(request).id, "siblings": files})

    async def _history(self, request):
        blank = {"authors": [], "title": "", "message": ""}
        commits = self.commits[_dataset_of(request)]
        return web.json_response([{"id": commit.id, "date": commit.date, **blank} for commit in commits])

    async def _tree(self, request):
        commit = self._commit_of(request)
        paths = (await request.post()).getall("paths", ["train.jsonl"])
        file = {"type": "file", "path": "train.jsonl", "size": len(commit.content), "oid": commit.id}
        return web.json_response([file] if "train.jsonl" in paths else [])

    async def _file(self, request):
        commit = self._commit_of(request)
        if request.match_info["file"] != "train.jsonl":
            raise web.HTTPNotFound(headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit.id})
        headers = {"X-Repo-Commit": commit.id, "ETag": commit.id}
        return web.Response(body=commit.content[request.http_range], headers=headers)

    async def _no_entry(self, request):
        raise web.HTTPNotFound(headers={"X-Error-Code": "EntryNotFound"})
