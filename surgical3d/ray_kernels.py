"""The ray caster's Warp kernels. Images are indexed (eye, row, column); depth is along each eye's own z.

A layer of surfaces is drawn over the picture behind it, so a still background is traced once.
"""

# Warp reads array types from calls in annotations, and types a variable from a call such as `float(0)`.
# mypy: ignore-errors
# ruff: noqa: UP018, RUF046

import warp as wp

TILE = 4  # Pixels a side of the squares in which a layer is marked as present.
FAR = 1.0  # Metres. The depth of a pixel that shows nothing.
NEAR = 0.002
SHADOW_LIGHT = 0.45  # Light bounced off the cavity reaches the shadows.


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


@wp.struct
class Layer:
    mesh: wp.uint64
    normals: wp.array(dtype=wp.vec3)
    texels: wp.array(dtype=wp.vec2)
    surface_of_face: wp.array(dtype=int)
    looks: wp.array(dtype=Look)
    textures: wp.array3d(dtype=wp.vec4)


@wp.struct
class Scope:
    origins: wp.array(dtype=wp.vec3)
    ray_from_pixel: wp.array(dtype=wp.mat33)  # (column, row, 1) to a world direction that advances 1 in depth.
    light: wp.vec3
    axis: wp.vec3
    focus: float  # How sharply the light dims away from the axis.


@wp.struct
class Picture:
    colour: wp.array3d(dtype=wp.vec3)
    depth: wp.array3d(dtype=float)


@wp.func
def _look_up(textures: wp.array3d(dtype=wp.vec4), index: int, texel: wp.vec2) -> wp.vec4:
    wrap = textures.shape[1] - 1
    x, y = int(texel[0]), int(texel[1])
    fx, fy = texel[0] - float(x), texel[1] - float(y)
    x0, x1, y0, y1 = x & wrap, (x + 1) & wrap, y & wrap, (y + 1) & wrap
    top = wp.lerp(textures[index, y0, x0], textures[index, y0, x1], fx)
    return wp.lerp(top, wp.lerp(textures[index, y1, x0], textures[index, y1, x1], fx), fy)


@wp.func
def _shade(layer: Layer, scope: Scope, face: int, u: float, v: float, point: wp.vec3, ray: wp.vec3) -> wp.vec3:
    """A diffuse body under a bumpy, glossy (GGX) film, lit from the tip of the scope."""
    a, b = wp.mesh_get_index(layer.mesh, 3 * face), wp.mesh_get_index(layer.mesh, 3 * face + 1)
    c, w = wp.mesh_get_index(layer.mesh, 3 * face + 2), 1.0 - u - v
    look = layer.looks[layer.surface_of_face[face]]
    texture = _look_up(layer.textures, look.texture, u * layer.texels[a] + v * layer.texels[b] + w * layer.texels[c])
    albedo = wp.lerp(
        wp.lerp(look.colour, look.mottle_colour, texture[0]), look.vessel_colour, look.vessels * texture[1]
    )

    normal = wp.normalize(u * layer.normals[a] + v * layer.normals[b] + w * layer.normals[c])
    if wp.dot(normal, ray) > 0.0:
        normal = -normal
    tangent = wp.normalize(wp.cross(normal, wp.vec3(0.8, 0.6, 0.01)))
    normal = wp.normalize(normal + look.bump * (texture[2] * tangent + texture[3] * wp.cross(normal, tangent)))

    to_light = wp.normalize(scope.light - point)
    facing = wp.max(wp.dot(normal, to_light), 0.0)
    half = wp.max(wp.dot(normal, wp.normalize(to_light - wp.normalize(ray))), 0.0)
    spread = look.roughness * look.roughness
    lobe = half * half * (spread - 1.0) + 1.0
    glint = look.gloss * spread / (4.0 * lobe * lobe)
    beam = wp.exp(-scope.focus * (1.0 + wp.dot(to_light, scope.axis)))
    return (albedo * (0.25 + 0.75 * facing) + wp.vec3(glint)) * beam / (wp.length_sq(scope.light - point) + 0.001)


@wp.func
def _cast(layer: Layer, scope: Scope, eye: int, x: float, y: float, colour: wp.vec3, depth: float):
    """The colour, depth and surface through a point of the image; those given, and -1, if the layer is not in front."""
    origin, ray = scope.origins[eye], scope.ray_from_pixel[eye] * wp.vec3(x, y, 1.0)
    hit = wp.mesh_query_ray(layer.mesh, origin, ray, depth)
    surface = int(-1)
    if hit.result:
        depth = hit.t
        colour = _shade(layer, scope, hit.face, hit.u, hit.v, origin + hit.t * ray, ray)
        surface = layer.surface_of_face[hit.face]
    return colour, depth, surface


@wp.kernel(enable_backward=False)
def mark_tiles(layer: Layer, scope: Scope, shadow_depth: float, tiles: wp.array3d(dtype=wp.uint8)):
    """Mark where each triangle, and its shadow as far as `shadow_depth`, can appear."""
    eye, face = wp.tid()
    pixel_from_ray = wp.inverse(scope.ray_from_pixel[eye])
    light = pixel_from_ray * (scope.light - scope.origins[eye])
    low, high, farthest = wp.vec2(1.0e6), wp.vec2(-1.0e6), float(0.0)
    for corner in range(3):
        point = pixel_from_ray * (wp.mesh_get_point(layer.mesh, 3 * face + corner) - scope.origins[eye])
        farthest = wp.max(farthest, point[2])
        depth = wp.max(point[2], NEAR)
        shadow = light + (point - light) * wp.max(shadow_depth / depth, 1.0)
        seen = wp.vec2(point[0], point[1]) / depth
        shaded = wp.vec2(shadow[0], shadow[1]) / wp.max(shadow[2], NEAR)
        low, high = wp.min(low, wp.min(seen, shaded)), wp.max(high, wp.max(seen, shaded))
    if farthest > NEAR:
        first, last = (low - wp.vec2(1.0)) / float(TILE), (high + wp.vec2(1.0)) / float(TILE)
        for row in range(wp.max(int(first[1]), 0), wp.min(int(last[1] + 1.0), tiles.shape[1])):
            for column in range(wp.max(int(first[0]), 0), wp.min(int(last[0] + 1.0), tiles.shape[2])):
                tiles[eye, row, column] = wp.uint8(1)


@wp.kernel(enable_backward=False)
def trace_centres(
    layer: Layer,
    scope: Scope,
    tiles: wp.array3d(dtype=wp.uint8),
    behind: Picture,
    out: Picture,
    surfaces: wp.array3d(dtype=int),
):
    eye, row, column = wp.tid()
    colour = behind.colour[eye, row, column]
    depth = behind.depth[eye, row, column]
    surface = int(-1)
    if tiles[eye, row // TILE, column // TILE] != 0:
        colour, depth, surface = _cast(layer, scope, eye, float(column), float(row), colour, depth)
    out.colour[eye, row, column] = colour
    out.depth[eye, row, column] = depth
    surfaces[eye, row, column] = surface


@wp.kernel(enable_backward=False)
def finish(
    layer: Layer,
    scope: Scope,
    tiles: wp.array3d(dtype=wp.uint8),
    behind: Picture,
    out: Picture,
    surfaces: wp.array3d(dtype=int),
):
    """Smooth the outlines with four more rays, then cast the layer's shadows."""
    eye, row, column = wp.tid()
    if tiles[eye, row // TILE, column // TILE] == 0:
        return
    colour = out.colour[eye, row, column]
    surface = surfaces[eye, row, column]
    if (
        surfaces[eye, wp.max(row - 1, 0), column] != surface
        or surfaces[eye, wp.min(row + 1, surfaces.shape[1] - 1), column] != surface
        or surfaces[eye, row, wp.max(column - 1, 0)] != surface
        or surfaces[eye, row, wp.min(column + 1, surfaces.shape[2] - 1)] != surface
    ):
        background, limit = behind.colour[eye, row, column], behind.depth[eye, row, column]
        offset = wp.vec2(0.2, 0.4)
        for _ in range(4):
            x, y = float(column) + offset[0], float(row) + offset[1]
            sample, _depth, _surface = _cast(layer, scope, eye, x, y, background, limit)
            colour += sample
            offset = wp.vec2(-offset[1], offset[0])
        colour /= 5.0
    ray = scope.ray_from_pixel[eye] * wp.vec3(float(column), float(row), 1.0)
    from_light = scope.origins[eye] + out.depth[eye, row, column] * ray - scope.light
    if wp.mesh_query_ray_anyhit(layer.mesh, scope.light, from_light, 0.99):
        colour *= SHADOW_LIGHT
    out.colour[eye, row, column] = colour
