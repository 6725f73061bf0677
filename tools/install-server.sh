#!/bin/bash
# Usage: install-server.sh FOLDER PYTHON
# Puts conda-forge's llama-server in FOLDER/server, its Ollama in FOLDER/ollama, and
# SmolLM2-360M-Instruct in FOLDER/model.gguf, unless they are there. FOLDER must hold the source
# that install-llama.sh fetches.
set -euo pipefail

folder=$1
python=$2

# install NAME PROGRAM PACKAGE
install() {
    [ -x "$folder/$1/bin/$2" ] && return
    if ! command -v micromamba >/dev/null; then
        echo "$2 is installed with micromamba, which is not on the path" >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$folder/$1" --channel conda-forge "$3"
}

install server llama-server 'llama.cpp=9222=cpu*'
install ollama ollama 'ollama=0.24.0=cpu*'
[ -e "$folder/model.gguf" ] && exit

"$python" -m pip install --quiet --no-compile --upgrade --target "$folder/packages" sentencepiece
model=$("$python" -c 'from huggingface_hub import snapshot_download
print(snapshot_download("HuggingFaceTB/SmolLM2-360M-Instruct",
                        allow_patterns=["*.json", "model.safetensors"]))')
PYTHONPATH=$folder/packages "$python" "$folder/source/vendor/llama.cpp/convert_hf_to_gguf.py" \
    "$model" --outtype q8_0 --outfile "$folder/partial.gguf"
mv "$folder/partial.gguf" "$folder/model.gguf"
