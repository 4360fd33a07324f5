"""The renderer's Warp kernels. Images are indexed (view, row, column); depth is along each view's own z.

`rasterise` finds the nearest triangle through every pixel of every view, exactly as a ray would. The views are each
eye's pixel centres, then those shifted by fractions of a pixel to smooth outlines, and last the light's, for shadows.
`shade` draws the result over the picture behind it, so a still background is drawn once.
"""

# Warp reads array types from calls in annotations, and types a variable from a call such as `float(0)`.
# mypy: ignore-errors
# ruff: noqa: UP018, RUF046

import warp as wp

wp.set_module_options({"enable_backward": False})

SAMPLE_OFFSETS = ((0.0, 0.0), (0.39, 0.1), (-0.28, 0.28), (-0.1, -0.39))
SAMPLES = len(SAMPLE_OFFSETS)
LIGHT_VIEW = 2 * SAMPLES
FAR = 1.0  # Metres. The depth of a pixel that shows nothing.
NEAR = 0.002
SHADOW_LIGHT = 0.45  # Light bounced off the cavity reaches the shadows.

# A hit is one number, depth above face, so that the least is the nearest.
_DEPTH_STEPS = 2**30
NO_HIT = _DEPTH_STEPS << 32


@wp.struct
class Look:
    colour: wp.vec3
    mottle_colour: wp.vec3
    vessel_colour: wp.vec3
    vessels: float
    roughness: float
    gloss: float
    bump: float
    texture: int
    image: int  # -1 for none.
    label: int


@wp.struct
class Layer:
    vertices: wp.array(dtype=wp.vec3)
    normals: wp.array(dtype=wp.vec3)
    texels: wp.array(dtype=wp.vec2)
    faces: wp.array(dtype=wp.vec4i)  # Three vertices, then the surface.
    looks: wp.array(dtype=Look)
    textures: wp.array3d(dtype=wp.vec4)
    images: wp.array3d(dtype=wp.vec4)


@wp.struct
class Scope:
    origins: wp.array(dtype=wp.vec3)
    ray_from_pixel: wp.array(dtype=wp.mat33)  # (column, row, 1) to a world direction that advances 1 in depth.
    pixel_from_ray: wp.array(dtype=wp.mat33)
    axis: wp.vec3
    focus: float  # How sharply the light dims away from the axis.


@wp.struct
class Picture:
    colour: wp.array3d(dtype=wp.vec3)
    depth: wp.array3d(dtype=float)
    label: wp.array3d(dtype=wp.uint8)


@wp.kernel
def project(vertices: wp.array(dtype=wp.vec3), scope: Scope, corners: wp.array2d(dtype=wp.vec3)):
    """To (column, row, 1) times depth, which stays meaningful behind the view."""
    view, vertex = wp.tid()
    corners[view, vertex] = scope.pixel_from_ray[view] * (vertices[vertex] - scope.origins[view])


@wp.func
def _narrow(span: wp.vec2d, edge: wp.vec3d, row: wp.float64) -> wp.vec2d:
    """The part of a span of columns that is on an edge's inner side."""
    level = edge[1] * row + edge[2]
    if edge[0] > wp.float64(0.0):
        return wp.vec2d(wp.max(span[0], -level / edge[0]), span[1])
    if edge[0] < wp.float64(0.0):
        return wp.vec2d(span[0], wp.min(span[1], -level / edge[0]))
    return wp.where(level < wp.float64(0.0), wp.vec2d(span[0], wp.float64(-1.0)), span)


@wp.kernel
def rasterise(faces: wp.array(dtype=wp.vec4i), corners: wp.array2d(dtype=wp.vec3), hits: wp.array3d(dtype=wp.int64)):
    view, face = wp.tid()
    ids = faces[face]
    p, q, r = corners[view, ids[0]], corners[view, ids[1]], corners[view, ids[2]]
    most, right, bottom = wp.max(p, wp.max(q, r)), float(hits.shape[2] - 1), float(hits.shape[1] - 1)
    if most[0] < 0.0 or most[1] < 0.0 or most[2] < NEAR:
        return
    if p[0] > right * p[2] and q[0] > right * q[2] and r[0] > right * r[2]:
        return
    top = float(0.0)
    if wp.min(p[2], wp.min(q[2], r[2])) > NEAR:
        rows = wp.vec3(p[1] / p[2], q[1] / q[2], r[1] / r[2])
        top, bottom = wp.max(top, wp.ceil(wp.min(rows) - 0.01)), wp.min(bottom, wp.floor(wp.max(rows) + 0.01))
    if top > bottom:
        return

    # Neighbours compute their shared edge alike, so no pixel falls between them.
    a, b, c = wp.vec3d(p), wp.vec3d(q), wp.vec3d(r)
    volume = wp.dot(a, wp.cross(b, c))
    side = wp.sign(volume)
    first, second, third = side * wp.cross(b, c), side * wp.cross(c, a), side * wp.cross(a, b)
    plane, steps = first + second + third, wp.abs(volume) * wp.float64(_DEPTH_STEPS)
    for row in range(int(top), int(bottom) + 1):
        y = wp.float64(row)
        span = _narrow(_narrow(_narrow(wp.vec2d(wp.float64(0.0), wp.float64(right)), first, y), second, y), third, y)
        if span[0] <= span[1]:
            level = plane[1] * y + plane[2]
            for column in range(int(wp.ceil(span[0])), int(span[1]) + 1):
                depth = steps / (plane[0] * wp.float64(column) + level)
                if depth > wp.float64(NEAR * float(_DEPTH_STEPS)) and depth < wp.float64(_DEPTH_STEPS):
                    wp.atomic_min(hits, view, row, column, (wp.int64(depth) << wp.int64(32)) + wp.int64(face))


@wp.func
def _depth(hit: wp.int64) -> float:
    return float(hit >> wp.int64(32)) / float(_DEPTH_STEPS)


@wp.func
def _look_up(textures: wp.array3d(dtype=wp.vec4), index: int, texel: wp.vec2) -> wp.vec4:
    wrap = textures.shape[1] - 1
    x, y = wp.floor(texel[0]), wp.floor(texel[1])
    x0, x1, y0, y1 = int(x) & wrap, (int(x) + 1) & wrap, int(y) & wrap, (int(y) + 1) & wrap
    top = wp.lerp(textures[index, y0, x0], textures[index, y0, x1], texel[0] - x)
    return wp.lerp(top, wp.lerp(textures[index, y1, x0], textures[index, y1, x1], texel[0] - x), texel[1] - y)


@wp.func
def _lit(layer: Layer, scope: Scope, view: int, pixel: wp.vec3, hit: wp.int64) -> wp.vec3:
    """A diffuse body under a bumpy, glossy (GGX) film, lit from the tip of the scope."""
    ids = layer.faces[int(hit)]
    a, b, c, look = ids[0], ids[1], ids[2], layer.looks[ids[3]]
    ray = scope.ray_from_pixel[view] * pixel
    point = scope.origins[view] + _depth(hit) * ray
    p, q, r = layer.vertices[a] - point, layer.vertices[b] - point, layer.vertices[c] - point
    share = wp.vec3(wp.dot(wp.cross(q, r), ray), wp.dot(wp.cross(r, p), ray), wp.dot(wp.cross(p, q), ray))
    share = wp.abs(share) + wp.vec3(1.0e-20)
    share /= share[0] + share[1] + share[2]

    texel = share[0] * layer.texels[a] + share[1] * layer.texels[b] + share[2] * layer.texels[c]
    texture = _look_up(layer.textures, look.texture, texel)
    albedo = wp.lerp(look.colour, look.mottle_colour, texture[0])
    albedo = wp.lerp(albedo, look.vessel_colour, look.vessels * texture[1])
    if look.image >= 0:
        tint = _look_up(layer.images, look.image, texel)
        albedo = wp.cw_mul(albedo, wp.vec3(tint[0], tint[1], tint[2]))

    normal = wp.normalize(share[0] * layer.normals[a] + share[1] * layer.normals[b] + share[2] * layer.normals[c])
    if wp.dot(normal, ray) > 0.0:
        normal = -normal
    tangent = wp.normalize(wp.cross(normal, wp.vec3(0.8, 0.6, 0.01)))
    normal = wp.normalize(normal + look.bump * (texture[2] * tangent + texture[3] * wp.cross(normal, tangent)))

    from_light = point - scope.origins[LIGHT_VIEW]
    to_light = -wp.normalize(from_light)
    facing = wp.max(wp.dot(normal, to_light), 0.0)
    half = wp.max(wp.dot(normal, wp.normalize(to_light - wp.normalize(ray))), 0.0)
    spread = look.roughness * look.roughness
    lobe = half * half * (spread - 1.0) + 1.0
    glint = look.gloss * spread / (4.0 * lobe * lobe)
    beam = wp.exp(-scope.focus * (1.0 + wp.dot(to_light, scope.axis)))
    return (albedo * (0.25 + 0.75 * facing) + wp.vec3(glint)) * (beam / (wp.length_sq(from_light) + 0.001))


@wp.func
def _shadow(scope: Scope, hits: wp.array3d(dtype=wp.int64), point: wp.vec3) -> float:
    """How much of the light's four nearest pixels something clearly nearer takes."""
    seen = scope.pixel_from_ray[LIGHT_VIEW] * (point - scope.origins[LIGHT_VIEW])
    x, y = seen[0] / seen[2], seen[1] / seen[2]
    if not (x >= 0.0 and y >= 0.0 and x < float(hits.shape[2] - 1) and y < float(hits.shape[1] - 1)):
        return 0.0
    row, column, limit = int(y), int(x), wp.int64(0.975 * seen[2] * float(_DEPTH_STEPS)) << wp.int64(32)
    fx, fy = x - float(column), y - float(row)
    top = wp.lerp(float(hits[LIGHT_VIEW, row, column] < limit), float(hits[LIGHT_VIEW, row, column + 1] < limit), fx)
    row += 1
    low = wp.lerp(float(hits[LIGHT_VIEW, row, column] < limit), float(hits[LIGHT_VIEW, row, column + 1] < limit), fx)
    return wp.lerp(top, low, fy)


@wp.kernel
def shade(layer: Layer, scope: Scope, hits: wp.array3d(dtype=wp.int64), behind: Picture, out: Picture):
    eye, row = wp.tid()
    for column in range(hits.shape[2]):
        pixel = wp.vec3(float(column), float(row), 1.0)
        background = behind.colour[eye, row, column]
        limit = behind.depth[eye, row, column]
        label = behind.label[eye, row, column]
        centre, depth = wp.vec3(background), float(limit)
        hit = hits[eye, row, column]
        surface = int(-1)
        if _depth(hit) < limit:
            centre, depth = _lit(layer, scope, eye, pixel, hit), _depth(hit)
            surface = layer.faces[int(hit)][3]
            label = wp.uint8(layer.looks[surface].label)

        colour = wp.vec3(centre)
        for view in range(eye + 2, LIGHT_VIEW, 2):  # Only samples across an outline are lit again.
            other = hits[view, row, column]
            if _depth(other) >= limit:
                colour += background
            elif layer.faces[int(other)][3] == surface and wp.abs(_depth(other) - depth) < 0.02 * depth:
                colour += centre
            else:
                colour += _lit(layer, scope, view, pixel, other)

        shadow = _shadow(scope, hits, scope.origins[eye] + depth * (scope.ray_from_pixel[eye] * pixel))
        out.colour[eye, row, column] = colour * ((1.0 - (1.0 - SHADOW_LIGHT) * shadow) / float(SAMPLES))
        out.depth[eye, row, column] = depth
        out.label[eye, row, column] = label
