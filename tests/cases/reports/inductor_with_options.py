import torch
import torch._inductor.config as inductor_config

inductor_config.fallback_random = True


def darkest(image):
    rows = image.flatten()
    return rows.amin(), image.float().mean() / 255


image = torch.randint(10, 200, (6, 6), dtype=torch.uint8)
opt = torch.compile(darkest, options={"epilogue_fusion": False})

res, ref = opt(image), darkest(image)
print(res, ref)
assert res[0] == ref[0], "the minimum is wrong"
