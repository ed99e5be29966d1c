"""C++ names, made readable."""

import string

from xbackend.toolchain.demangle import demangle


def test_names_are_demangled_however_long(monkeypatch):
    long = "k" * 2000
    readable = {
        "_ZN2at6native4gemmIfEEvPT_": "void at::native::gemm<float>(float*)",
        "_ZN8__main__4axpyB2v1B4cw51E5Array": "__main__::axpy(Array)",
        f"_Z2000{long}Pf": f"{long}(float*)",
        "plain": "plain",
        "_Z": "_Z",
    }
    assert demangle(readable) == readable
    monkeypatch.setenv("PATH", "")
    assert list(demangle(readable).values()) == list(readable)


def test_hostile_names_stay_mangled(monkeypatch):
    deep = "_Z1f" + "P" * 1_000_000 + "i"
    assert demangle([deep, deep[-19_000:].replace("PPPP", "_Z1f", 1), "_Z1gi"])["_Z1gi"] == "g(int)"
    monkeypatch.setattr("xbackend.toolchain.demangle._SECONDS", 0.5)
    doubling = "_Z1f1AIiiE" + "".join(
        f"S_IS{digit}_S{digit}_E" for digit in string.digits + string.ascii_uppercase
    )
    assert demangle([doubling]) == {doubling: doubling}
