"""A stand-in for Codabench's API and its storage, with the platform's habits and a way to inject faults."""

import json
import re

from pgdl.competition.packing import zip_bytes

TOKEN, OTHER_TOKEN, PASSWORD = "secret-token-0123", "secret-token-4567", "secret-password"
SCORES = [{"column_key": "task_average_score", "score": "12.3400000000"}, {"column_key": "Duration", "score": "5.0"}]


class FakeCodabench:
    def __init__(self):
        self.requests, self.stored, self.submissions, self.datasets = [], {}, [], {}
        self.refusal = None
        self.phases = [{"id": 1, "name": "Old", "status": "Previous"}, {"id": 2, "name": "Main", "status": "Current"}]
        self.fact_sheet = None
        self.page_size = 50  # None before version 1.26
        self.deleted = set()
        self.children = {}  # id -> status and scores. With any, the phase has several tasks
        self.faults = {}  # "METHOD route" -> answers that replace the next real ones; "lost" drops the real one
        # Finished comes before the scores, which then arrive one by one.
        self.states = [("Preparing", []), ("Finished", []), ("Finished", SCORES[:1]), ("Finished", SCORES)]

    def __call__(self, request):
        call = f"{request.command} {request.path.removeprefix('/api/')}"
        self.requests.append((call, request.headers))
        fault = self.faults[call].pop(0) if self.faults.get(call) else None
        status, body = fault if isinstance(fault, tuple) else self._answer(call, request)
        if fault != "lost":
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            request.reply(status, content, {"Content-Type": "text/html" if body is content else "application/json"})

    def _answer(self, call, request):
        here = f"http://{request.headers['Host']}"
        if call.startswith("PUT /storage/"):
            if (request.headers["Content-Type"], request.headers["x-ms-blob-type"]) != ("application/zip", "BlockBlob"):
                return 400, b"bad headers"
            self.stored[call.split("/")[2].split("?")[0]] = request.body
            return 201, b""
        if call == "GET /storage/log?signature=s":
            return 200, b"Traceback: the submission broke"
        if call == "GET /storage/predictions?signature=s":
            return 200, zip_bytes({"ingestion.log": b"what the submission printed"})
        body = json.loads(request.body or "{}")
        if call == "POST api-token-auth/":
            return (
                (200, {"token": TOKEN})
                if body["password"] == PASSWORD
                else (400, {"non_field_errors": ["Unable to log in"]})
            )
        user = {f"Token {TOKEN}": "first", f"Token {OTHER_TOKEN}": "second"}.get(request.headers["Authorization"])
        if user is None:
            return 403, {"detail": f"Invalid: {request.headers['Authorization']}"}
        if call == "GET competitions/7/":
            return 200, {"phases": self.phases, "fact_sheet": self.fact_sheet}
        if call.startswith("GET can_make_submission/"):  # whatever the phase's dates
            return 200, {"can": self.refusal is None, "reason": self.refusal}
        if call == "POST datasets/":
            if "name" in body or not body.get("file_size") or body["type"] != "submission":
                return 400, {"detail": "bad dataset"}
            key = f"key{len(self.datasets)}"
            self.datasets[key] = {"filename": body["request_sassy_file_name"], "completed": False}
            return 201, {"key": key, "sassy_url": f"{here}/storage/{key}?signature=s"}
        if found := re.fullmatch(r"PUT datasets/completed/(\w+)/", call):
            self.datasets[found[1]]["completed"] = found[1] in self.stored
            return 200, {"key": found[1]}
        if call == "POST submissions/":
            if self.refusal or not self.datasets[body["data"]]["completed"]:
                return 500, b"<h1>Server Error</h1>"
            if (answers := body.get("fact_sheet_answers")) and not self._are_valid(answers):
                return 400, {"non_field_errors": ["bad fact sheet"]}
            about = {"id": 100 + len(self.submissions), "parent": None, "owner": user, "answers": answers}
            self.submissions.append({**about, **self.datasets[body["data"]]})
            return 201, {"id": self.submissions[-1]["id"], "status": "Submitting"}
        if found := re.fullmatch(r"GET submissions/\?(?:page=(\d+)&)?phase=2", call):
            own, page = [one for one in self.submissions if one["owner"] == user], int(found[1] or 1)
            if self.page_size is None:
                return 200, own
            # Behind a proxy, the link names another address than the client's.
            link = f"http://127.0.0.1:1/api/submissions/?page={page + 1}&phase=2"
            end = page * self.page_size
            return 200, {"results": own[end - self.page_size : end], "next": link if end < len(own) else None}
        if found := re.fullmatch(r"GET submissions/(\d+)/", call):
            return self._submission(int(found[1]), user)
        if call.endswith("/get_details/"):
            logs = [{"name": "prediction_stderr", "data_file": f"{here}/storage/log?signature=s"}]
            return 200, {"logs": logs, "prediction_result": f"{here}/storage/predictions?signature=s"}
        return 404, {"detail": "Not found."}

    def _submission(self, number, user):
        if number in self.deleted or any(s["id"] == number and s.get("owner", user) != user for s in self.submissions):
            return 404, {"detail": "Not found."}
        children = [] if number in self.children else list(self.children)
        if children:
            status, scores = "Finished", [score for _, scores in self.children.values() for score in scores]
        else:
            status, scores = self.children.get(number) or (self.states.pop(0) if self.states[1:] else self.states[0])
        return 200, {
            "id": number,
            "status": status,
            "status_details": "details",
            "children": children,
            "scores": scores,
        }

    def _are_valid(self, answers):
        return set(answers) == set(self.fact_sheet) and all(
            (not question["selection"] or answers[key] in question["selection"])
            and (question["is_required"] != "true" or answers[key] != "")
            for key, question in self.fact_sheet.items()
        )
