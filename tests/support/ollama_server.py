"""Real Ollama on loopback, with the small chat model under the name smol."""

import subprocess
from contextlib import contextmanager

from support.conda_servers import installed, running
from support.json_http import json_request
from support.llama_server import write_gguf
from support.scratch_nodes import free_ports, scratch_folder


@contextmanager
def ollama_server(context):
    with scratch_folder() as folder:
        ollama = installed(folder / "ollama", "ollama ==0.24.0 cpu*") / "bin/ollama"
        write_gguf(folder / "model.gguf")
        (folder / "Modelfile").write_text(f"FROM ./model.gguf\nPARAMETER num_ctx {context}\nPARAMETER num_thread 1\n")
        url = f"http://127.0.0.1:{free_ports(1)[0]}"
        settings = {"HOME": str(folder), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
        with running([ollama, "serve"], folder, lambda: json_request(url, "GET", "/api/version")[0] == 200, **settings):
            subprocess.run([ollama, "create", "smol"], cwd=folder, env=settings, check=True, capture_output=True)
            yield url
