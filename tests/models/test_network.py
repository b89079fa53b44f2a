import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from vfstream.audio.augmentation import Environment, microphone, room
from vfstream.audio.filterbank import Filterbank, normalised
from vfstream.audio.units import HOP
from vfstream.errors import ModelError
from vfstream.models import network as loader
from vfstream.models.campplus import rewrite
from vfstream.models.campplus.layers import read_body
from vfstream.models.campplus.ranges import load_ranges, measure_ranges
from vfstream.models.network import Network, load_network
from vfstream.models.runtime import cosine, open_session, pool, probe


@pytest.fixture(scope="module")
def network(model_path):
    return load_network(model_path)


@pytest.fixture(scope="module")
def export(model_path):
    """The test model's own output for a signal, before the ReLU that this export ends in."""
    model = onnx.load(model_path)
    name = model.graph.node[-1].input[0]
    model.graph.output.append(helper.make_empty_tensor_value_info(name))
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "count_include_pad":  # Right on every version of onnxruntime.
            attribute.i = 0
    session = open_session(model.SerializeToString())
    return lambda features: session.run([name], {"x": features[None]})[0][0]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "vfstream" / "networks"


@pytest.fixture
def other_model(tmp_path):
    """A speaker model that is not CAM++."""
    weights = numpy_helper.from_array(np.random.default_rng(0).normal(size=(80, 16)).astype(np.float32), "w")
    nodes = [
        helper.make_node("ReduceMax", ["feats"], ["peak"], axes=[1], keepdims=0),
        helper.make_node("MatMul", ["peak", "w"], ["embs"]),
    ]
    inputs = [helper.make_tensor_value_info("feats", onnx.TensorProto.FLOAT, ["n", "t", 80])]
    graph = helper.make_graph(nodes, "other", inputs, [helper.make_empty_tensor_value_info("embs")], [weights])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), tmp_path / "o.onnx")
    return tmp_path / "o.onnx"


@pytest.mark.parametrize("condition", ["clean", "noisy", "telephone"])
def test_eight_bits_stay_close_to_the_export_on_speech(network, export, protocol, condition):
    rng = np.random.default_rng(0)
    environment = {
        "clean": Environment(),
        "noisy": Environment(room(rng, 0.5, 5), snr_db=8),
        "telephone": Environment(snr_db=30, microphone=microphone(rng, 300, 3400, 3), telephone=True),
    }[condition]
    agreements = []
    for corpus in protocol("arabic-clean"), protocol("libri-clean"):
        for path in sorted(corpus.folder.glob("attempts/*.wav"))[:12]:
            speech = environment.augment(corpus.audio(path)[8000:-8000], rng)
            features = normalised(Filterbank().push(speech[: len(speech) // HOP * HOP]), range_db=60)
            agreements.append(cosine(network.embed(features), export(features)))
    assert network.quantised
    assert np.mean(agreements) >= 0.995
    assert min(agreements) >= 0.97


@pytest.mark.parametrize("frames", [41, 199, 201, 202, 650])
def test_any_length_works_whole_or_pooled_by_the_caller(network, export, frames):
    rows = network.frames(probe(frames))
    assert rows.shape == ((frames + 1) // 2, 512)
    assert network.project(np.stack([pool(rows)] * 2))[1] == pytest.approx(network.embed(probe(frames)), abs=1e-4)
    assert cosine(network.embed(probe(frames)), export(probe(frames))) > 0.985


def test_signature_is_the_unmodified_models(network, export):
    assert cosine(network.signature, export(probe())) > 0.99999


def test_the_probe_never_changes():
    assert probe()[[0, 37, 199], [0, 11, 79]] == pytest.approx([-0.6888, 4.2984, 0.0585], abs=1e-4)


def test_sherpa_onnx_agrees_on_a_whole_segment(network, model_path, protocol):
    import kaldi_native_fbank as kaldi
    import sherpa_onnx

    speech = protocol("libri-clean").audio("attempts/0000.wav")[8000 : 8000 + 200 * HOP]
    peer = sherpa_onnx.SpeakerEmbeddingExtractor(sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(model_path)))
    stream = peer.create_stream()
    stream.accept_waveform(16000, speech)
    stream.input_finished()
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
    options.mel_opts.num_bins, options.mel_opts.high_freq = 80, -400
    filterbank = kaldi.OnlineFbank(options)
    filterbank.accept_waveform(16000, speech)
    filterbank.input_finished()
    features = np.stack([filterbank.get_frame(index) for index in range(200)])
    assert cosine(network.embed(features - features.mean(0)).clip(0), np.array(peer.compute(stream))) > 0.985


def test_threads_share_one_network(network):
    inputs = [probe(frames) for frames in range(60, 260, 10)]
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(list(threads.map(network.embed, inputs)), [network.embed(x) for x in inputs])


@pytest.mark.parametrize("features", [np.full((50, 80), np.nan), np.zeros((0, 80)), np.zeros((50, 40))])
def test_bad_features_give_no_embedding(network, features):
    with pytest.raises(ValueError, match="features"):
        network.embed(features)


def test_another_export_on_a_processor_without_vnni_gives_the_same(network, model_path, tmp_path, monkeypatch):
    model = onnx.load(model_path)
    model.graph.node[-1].op_type = "Identity"
    for node in model.graph.node:
        node.name = ""
        for names in node.input, node.output:
            names[:] = [name.replace("/", ".") for name in names]
    for tensor in model.graph.initializer:
        tensor.name = tensor.name.replace("/", ".")
    onnx.save(model, tmp_path / "other.onnx")
    monkeypatch.setattr(rewrite, "signed_weights_are_exact", lambda: False)
    other = Network.from_arrays(rewrite.prepare(tmp_path / "other.onnx"), "")
    assert other.quantised
    assert cosine(other.signature, network.signature) > 0.99999
    assert cosine(other.embed(probe(333)), network.embed(probe(333))) > 0.99


def test_ranges_that_do_not_fit_leave_the_float_graph(export, model_path, tmp_path, monkeypatch):
    model = onnx.load(model_path)
    np.savez(tmp_path / "ranges.npz", **measure_ranges(model, [probe(60) / 20]))
    body = read_body(model)
    assert load_ranges(tmp_path / "ranges.npz", body)[body.stem.input].high == pytest.approx(probe(60).max() / 20, 1e-3)
    monkeypatch.setattr(rewrite, "RANGES", tmp_path / "ranges.npz")
    prepared = rewrite.prepare(model_path)
    kept = Network.from_arrays(prepared, "")
    assert (kept.quantised, kept.pools) == (False, True)
    assert "agrees with the original only" in str(prepared["note"])
    assert cosine(kept.embed(probe(131)), export(probe(131))) > 0.99999


def test_another_model_loads_as_it_is(other_model, cache):
    other = load_network(other_model)
    assert (other.pools, other.quantised) == (False, False)
    assert other.frames(probe(77)).shape == (1, 16)
    assert np.array_equal(other.embed(probe()), other.signature)
    with pytest.raises(ModelError, match="whole embeddings"):
        other.project(np.zeros(1024))


def test_the_cache_is_used_and_heals(other_model, cache, monkeypatch):
    signature = load_network(other_model).signature
    (cached,) = cache.iterdir()
    good = cached.read_bytes()
    rewrites = []
    monkeypatch.setattr(loader, "_rewrite", lambda path: rewrites.append(path) or good)
    load_network(other_model)
    assert not rewrites

    with np.load(cached) as saved:
        arrays = dict(saved)
    np.savez(cached, **arrays | {"check": arrays["check"][::-1]})
    for count, content in enumerate([cached.read_bytes(), good[:100], b"", b"text"], 1):
        cached.write_bytes(content)
        assert np.array_equal(load_network(other_model).signature, signature)
        assert (len(rewrites), cached.read_bytes()) == (count, good)

    shutil.rmtree(cache)
    cache.write_text("a file, so that not even root can make the folder")
    assert np.array_equal(load_network(other_model).signature, signature)


def test_loading_leaves_out_onnx_and_the_runtimes_telemetry(other_model, cache, tmp_path):
    code = "import sys, pathlib, vfstream.models.network as n; n.load_network(pathlib.Path(sys.argv[1]));"
    environment = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    del environment["ORT_DISABLE_TELEMETRY"]
    subprocess.run(
        [sys.executable, "-Bc", code + "assert 'onnx' not in sys.modules", other_model], env=environment, check=True
    )
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {other_model, *cache.iterdir()}


def test_a_file_that_is_no_model_is_named(tmp_path, cache):
    (tmp_path / "page.onnx").write_text("<html>")
    with pytest.raises(ModelError, match=r"cannot use .*page\.onnx as an ONNX speaker model"):
        load_network(tmp_path / "page.onnx")
    with pytest.raises(ModelError, match="No such file"):
        load_network(tmp_path / "absent.onnx")
