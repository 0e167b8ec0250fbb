"""A decoder that reads its prompt once, and then forks its KV cache to try several continuations.

The model is one attention layer with random weights, so its tokens mean nothing.
"""

import numpy as np

import tflite_py

VOCABULARY, WIDTH, CONTEXT = 50, 32, 64


def build() -> tflite_py.Model:
    random, builder = np.random.default_rng(0), tflite_py.Builder()

    def weights(*shape: int) -> np.ndarray[tuple[int, ...], np.dtype[np.float32]]:
        return random.normal(0, 0.3, shape).astype(np.float32)

    keys, values = (builder.variable(name, np.zeros((CONTEXT, WIDTH), np.float32)) for name in ("keys", "values"))
    position = builder.variable("position", 0)
    x = builder.constant(weights(VOCABULARY, WIDTH))[builder.input("token", [1], "int32")]
    corner = builder.op("PACK", position, 0, values_count=2)
    for cache in (keys, values):
        cache.assign(builder.op("DYNAMIC_UPDATE_SLICE", cache, x @ weights(WIDTH, WIDTH), corner))
    scores = builder.op("BATCH_MATMUL", x @ weights(WIDTH, WIDTH), keys, adj_y=True)
    is_seen = position.read() >= np.arange(CONTEXT, dtype=np.int32)
    attention = builder.op("SOFTMAX", builder.op("SELECT_V2", is_seen, scores, -1e9))
    builder.output("logits", (x + attention @ values.read()) @ weights(WIDTH, VOCABULARY))
    position.assign(position.read() + 1)
    return tflite_py.load(builder.build())


def continued(net: tflite_py.Interpreter, token: int) -> list[int]:
    tokens = [token]
    while len(tokens) < 6:
        tokens.append(int(net(tokens[-1:]).argmax()))
    return tokens


def main() -> None:
    model, prompt = build(), np.array([[3], [14], [15], [9], [26]], np.int32)
    net = tflite_py.Interpreter(model)
    logits = net.scan(prompt)[-1, 0]
    print("the cache holds", net.variables["position"].numpy(), "tokens")
    for first in np.argsort(-logits)[:3].tolist():
        tokens, afresh = continued(net.fork(), first), tflite_py.Interpreter(model)
        afresh.scan(prompt)
        print(tokens, "as from scratch:", tokens == continued(afresh, first))


if __name__ == "__main__":
    main()
