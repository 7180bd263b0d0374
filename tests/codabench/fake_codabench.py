"""A stand-in for Codabench's API and its storage, with the platform's habits and a way to inject faults."""

import json
import re

TOKEN, PASSWORD = "secret-token-0123", "secret-password"
SCORES = [{"column_key": "task_average_score", "score": "12.3400000000"}, {"column_key": "Duration", "score": "5.0"}]


class FakeCodabench:
    def __init__(self):
        self.requests, self.stored, self.submissions, self.datasets = [], {}, [], {}
        self.refusal = None
        self.faults = {}  # "METHOD route" -> answers that replace the next real ones; "lost" drops the real one
        # Finished comes before the scores, which then arrive one by one.
        self.states = [("Running", []), ("Finished", []), ("Finished", SCORES[:1]), ("Finished", SCORES)]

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
        body = json.loads(request.body or "{}")
        if call == "POST api-token-auth/":
            return (
                (200, {"token": TOKEN})
                if body["password"] == PASSWORD
                else (400, {"non_field_errors": ["Unable to log in"]})
            )
        if request.headers["Authorization"] != f"Token {TOKEN}":
            return 403, {"detail": f"Invalid: {request.headers['Authorization']}"}
        if call == "GET competitions/7/":
            return 200, {
                "phases": [
                    {"id": 1, "name": "Old", "status": "Previous"},
                    {"id": 2, "name": "Main", "status": "Current"},
                ]
            }
        if call == "GET can_make_submission/2/":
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
            if self.refusal or not self.datasets[body["data"]]["completed"] or body["phase"] != 2:
                return 500, b"<h1>Server Error</h1>"
            self.submissions.append({"id": 100 + len(self.submissions), "parent": None, **self.datasets[body["data"]]})
            return 201, {"id": self.submissions[-1]["id"], "status": "Submitting"}
        if call == "GET submissions/?phase=2":
            return 200, {"results": self.submissions[::-1]}
        if found := re.fullmatch(r"GET submissions/(\d+)/", call):
            status, scores = self.states.pop(0) if len(self.states) > 1 else self.states[0]
            return 200, {
                "id": int(found[1]),
                "status": status,
                "status_details": "details",
                "children": [],
                "scores": scores,
            }
        if call.endswith("/get_details/"):
            return 200, {"logs": [{"name": "prediction_stderr", "data_file": f"{here}/storage/log?signature=s"}]}
        return 404, {"detail": "Not found."}
