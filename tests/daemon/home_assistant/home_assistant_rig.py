"""A real Home Assistant on loopback, driven through its REST and WebSocket APIs."""

import base64
import http.client
import json
import re
import shutil
import subprocess
import time
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

from servers import free_port, wait_until
from tones import pcm
from websockets.sync.client import connect

HERE = Path(__file__).parent
BLUEPRINTS = HERE.parents[2] / "config" / "blueprints"
PATIENCE = 180
_PAUSE_SECONDS = 0.15  # so that polling leaves Home Assistant time to work


class HomeAssistant:
    def __init__(self, prefix, folder):
        self._python, self._folder, self._port = Path(prefix, "bin", "python"), folder, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._process, self._notes_read, self._log_read = None, 0, 0
        shutil.copytree(HERE / "stand_in", folder / "custom_components" / "stand_in")
        shutil.copytree(BLUEPRINTS, folder / "blueprints" / "automation" / "vfstream")
        settings = {
            "homeassistant": {"internal_url": self.url},
            "http": {"server_host": ["127.0.0.1"], "server_port": self._port},
            **dict.fromkeys(["api", "websocket_api", "config", "device_automation", "media_source", "stand_in"]),
        }
        lines = [f"{key}: {json.dumps(value)}" for key, value in settings.items()]
        (folder / "configuration.yaml").write_text("\n".join([*lines, "automation: !include automations.yaml\n"]))
        (folder / "automations.yaml").write_text("[]")
        (folder / "notes").touch()

    def start(self):
        tokens = len(self._notes("token"))
        command = [self._python, "-I", HERE / "launch.py", "--config", self._folder, "--skip-pip", "--log-no-color"]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

        def running():
            assert self._process.poll() is None, self._log()
            if new := self._notes("token")[tokens:]:
                self._token = new[0]
                with suppress(OSError):
                    return self.rest("config")["state"] == "RUNNING"
            return False

        wait_until(running, PATIENCE)

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait(PATIENCE)

    def rest(self, path, body=None, method=None):
        time.sleep(_PAUSE_SECONDS)
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/api/{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE) as reply:
            return json.load(reply)

    def status(self, path, **cookies):
        time.sleep(_PAUSE_SECONDS)
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, PATIENCE)) as connection:
            connection.request("GET", path, headers={"Cookie": "; ".join(map("=".join, cookies.items()))})
            return connection.getresponse().status

    def websocket(self, kind, **fields):
        time.sleep(_PAUSE_SECONDS)
        with connect(f"ws://127.0.0.1:{self._port}/api/websocket", proxy=None, open_timeout=PATIENCE) as socket:
            for message in ({"type": "auth", "access_token": self._token}, {"id": 1, "type": kind, **fields}):
                socket.recv(PATIENCE)
                socket.send(json.dumps(message))
            reply = json.loads(socket.recv(PATIENCE))
        assert reply["success"], reply
        return reply["result"]

    def act(self, action, **data):
        self.rest(f"services/{action.replace('.', '/')}", data)

    def add_integration(self, name, **answers):
        """Returns the id of its entry."""
        step = self.rest("config/config_entries/flow", {"handler": name})
        if step["type"] == "form":
            step = self.rest(f"config/config_entries/flow/{step['flow_id']}", answers)
        assert step["type"] == "create_entry", (step, self._log())
        return step["result"]["entry_id"]

    def remove_integration(self, entry):
        self.rest(f"config/config_entries/entry/{entry}", method="DELETE")

    def use_in_assistant(self, stt):
        """Makes it the speech-to-text of the assistant that satellites use."""
        wait_until(lambda: stt in self.states())
        assistant = self.websocket(
            "assist_pipeline/pipeline/create",
            name=f"made at {time.time()}",
            conversation_engine="conversation.home_assistant",
            stt_engine=stt,
            tts_engine="tts.stand_in",
            **dict.fromkeys(["language", "conversation_language", "stt_language", "tts_language"], "en"),
            **dict.fromkeys(["tts_voice", "wake_word_entity", "wake_word_id"]),
        )
        self.websocket("assist_pipeline/pipeline/set_preferred", pipeline_id=assistant["id"])

    def speak(self, samples):
        """To the stand-in satellite."""
        self.act("stand_in.speak", audio=base64.b64encode(pcm(samples)).decode())

    def automate(self, *automations):
        """In place of those so far."""
        (self._folder / "automations.yaml").write_text(json.dumps(automations))
        self.act("automation.reload")

    def states(self):
        return {state["entity_id"]: state["state"] for state in self.rest("states")}

    def wait_for(self, entity, state):
        """None waits until the entity is gone."""
        wait_until(lambda: self.states().get(entity) == state)

    def device(self, name):
        return next((d["id"] for d in self.websocket("config/device_registry/list") if d["name"] == name), None)

    def triggers(self, name):
        """Those that the editor offers for a device, by type and subtype."""
        found = self.websocket("device_automation/trigger/list", device_id=wait_until(lambda: self.device(name)))
        return {(trigger["type"], trigger["subtype"]): trigger for trigger in found if trigger["domain"] == "mqtt"}

    def forget(self):
        self._notes_read, self._log_read = len((self._folder / "notes").read_text()), len(self._log())

    def notes(self, kind):
        """What the stand-in devices have noted in this test."""
        return self._notes(kind, self._notes_read)

    def complaints(self):
        lines = [line for line in self._log()[self._log_read :].splitlines() if re.search("WARNING|ERROR", line)]
        about = r"\[homeassistant\.(helpers\.(template|script)|components\.(automation|mqtt\.(?!client)))"
        return [line for line in lines if re.search(about, line)]

    def _notes(self, kind, start=0):
        lines = (self._folder / "notes").read_text()[start:].split("\n")[:-1]
        return [text for noted, text in map(json.loads, lines) if noted == kind]

    def _log(self):
        return (self._folder / "log").read_text()


def blueprint(name, **inputs):
    return {"use_blueprint": {"path": f"vfstream/{name}.yaml", "input": inputs}}


def noting(trigger, kind, text=""):
    """An automation that makes a note."""
    return {"triggers": [trigger], "actions": [{"action": "stand_in.note", "data": {"kind": kind, "text": text}}]}
