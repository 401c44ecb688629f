import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from smartai import Screener, tune
from tests.service_process import free_port
from tests.tables import write_posts
from tests.test_methods import through_every_command

ENCODER, CHAT = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
NOTES = pd.DataFrame(
    {"text": ["Drinks a pint of gin daily.", "Knee pain after a fall.", "Uses heroin. Denies alcohol."]}
)


@pytest.mark.parametrize("arch", ["encoder", "setfit"])
def test_an_encoder_learns_and_reads_a_long_note_to_its_end(smartai, tmp_path, arch):
    write_posts()
    found = through_every_command(tmp_path, f"--arch {arch} --base {ENCODER} --epochs 4")
    assert found.figures["all", "all", "auroc"] > 0.95
    assert found.evidence.text.str.contains("junkie").any()
    long = "the patient rested well today " * 290
    scores = Screener.load("run").screen(pd.DataFrame({"text": [long + "junkie", long + "nurse"]})).stigma_score
    assert scores[0] >= scores[1]
    assert Screener.load("run").evidence(pd.DataFrame({"text": ["é wound clean junkie"]})).end.max() == 20


def test_lora_learns(smartai, tmp_path):
    write_posts(200)
    assert through_every_command(tmp_path, f"--arch llm --base {CHAT} --epochs 2").figures["all", "all", "auroc"] > 0.9


@pytest.mark.parametrize(("arch", "base"), [("encoder", ENCODER), ("setfit", ENCODER), ("llm", CHAT)])
def test_a_pretrained_model_is_tuned_and_the_best_trial_kept(smartai, arch, base):
    write_posts(40)
    run = tune(config="smartai.toml", arch=arch, base=base, trials=2, epochs=1)
    best = run.trials.loc[run.trials.value.idxmax()]
    assert run.files.card.training.plan["learning_rate"] == best.learning_rate


@pytest.fixture(scope="module")
def local():
    return Screener.from_llm(CHAT)


def test_packed_prompts_score_as_each_does_alone(local):
    import torch

    judge = local.method.judge
    prompts = judge.model.encoded([turns for text in NOTES.text for turns in judge.prompter.conversations(text)])
    with torch.no_grad():
        alone = [judge.model._log_odds(judge.model.body(torch.tensor([ids])).logits[:, -1]).item() for ids in prompts]
    assert judge.model._packs
    assert judge.judge(NOTES.text.tolist()).logits.ravel() == pytest.approx(alone, abs=1e-3)
    assert judge.model.replies([judge.prompter.asking_why("Uses heroin.", "opioid")], 5)[0]


def write_gguf(model, path):
    """The same weights for llama.cpp."""
    import gguf

    config, writer = model.body.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    tokens = model.tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if i in model.tokenizer.added_tokens_decoder else 1 for i in range(len(tokens))])
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(model.tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_eos_token_id(model.tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(model.tokenizer.chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.body.named_parameters():
        array = tensor.detach().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring pairs, and transformers two halves
            array = array.reshape(-1, 2, config.head_dim // 2, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_llama_cpp_agrees_with_the_local_model(local, smartai, tmp_path):
    write_gguf(local.method.judge.model, tmp_path / "model.gguf")
    NOTES.to_csv("notes.csv", index=False)
    url = f"http://127.0.0.1:{(port := free_port())}"
    line = [Path(os.environ["TEST_PROGRAMS"]) / "llama/bin/llama-server", "-m", "model.gguf", "--port", str(port)]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(300):
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/health", trust_env=False).is_success:
                        break
                time.sleep(0.1)
            smartai("screen", "notes.csv", "--llm", url, "--out", "scores.csv")
        finally:
            server.kill()
    ours, theirs = (np.array(table.filter(like="_score")) for table in (local.screen(NOTES), pd.read_csv("scores.csv")))
    assert theirs == pytest.approx(ours, abs=0.02)
