"""Every name that reward code may use: whole families of pure operations.

Nothing here reads a file, a frame, a random generator, uninitialised memory or a global setting.
"""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


HELPERS = _names("quat_rotate quat_rotate_inverse quat_mul quat_to_euler wrap_angle")

BUILTINS = _names("""
    abs all any bool dict divmod enumerate filter float int isinstance iter len list map max min
    next pow range reversed round slice sorted str sum tuple zip RuntimeError TypeError ValueError
""")

# Each is a function of `torch`, a method of tensors, or both.
_OPERATIONS = _names("""
    abs absolute add addcdiv addcmul ceil clamp clamp_max clamp_min clip copysign div divide fix
    float_power floor floor_divide fmod frac heaviside hypot ldexp lerp mul multiply nan_to_num neg
    negative positive pow reciprocal remainder round rsqrt rsub sgn sign signbit sqrt square sub
    subtract true_divide trunc

    acos acosh arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh atan atan2 atanh cos
    cosh deg2rad rad2deg sin sinc sinh tan tanh

    digamma erf erfc erfinv exp exp2 expm1 i0 lgamma log log10 log1p log2 logaddexp logaddexp2 logit
    xlogy celu hardshrink log_softmax relu selu sigmoid softmax threshold

    allclose eq equal fmax fmin ge greater greater_equal gt isclose isfinite isin isinf isnan
    isneginf isposinf le less less_equal lt maximum minimum ne not_equal where
    bitwise_and bitwise_not bitwise_or bitwise_xor logical_and logical_not logical_or logical_xor

    all amax amin aminmax any argmax argmin argsort argwhere bucketize count_nonzero cummax cummin
    cumprod cumsum diff dist kthvalue logcumsumexp logsumexp max mean median min mode msort nanmean
    nanmedian nanquantile nansum nonzero norm prod quantile renorm searchsorted sort std std_mean
    sum topk trapezoid trapz var var_mean

    addmm baddbmm bmm cdist cosine_similarity cross det diag diag_embed diagonal dot einsum inner
    inverse kron logdet matmul matrix_exp matrix_power mm mv outer pairwise_distance pinverse
    tensordot trace tril triu

    atleast_1d atleast_2d atleast_3d broadcast_tensors broadcast_to cat chunk clone column_stack
    concat concatenate detach dstack flatten flip fliplr flipud gather hstack index_add index_copy
    index_fill index_put index_select masked_fill masked_scatter masked_select meshgrid moveaxis
    movedim narrow numel permute ravel repeat_interleave reshape roll scatter scatter_add
    scatter_reduce select split squeeze stack swapaxes swapdims t take take_along_dim tensor_split
    tile transpose unbind unflatten unsqueeze vstack is_floating_point
""")

FACTORIES = _names("""
    arange as_tensor eye full linspace logspace ones scalar_tensor tensor tril_indices
    triu_indices zeros
""")

ACTIVATIONS = _names("""
    celu elu hardsigmoid hardswish hardtanh leaky_relu mish relu relu6 selu silu threshold
""")
"""Functions of `torch.nn.functional` that can be told to write into their argument."""

MODULES: dict[str, frozenset[str]] = {
    "torch": _OPERATIONS | FACTORIES | _names("""
        full_like ones_like zeros_like is_tensor finfo iinfo device Size pi e inf nan newaxis
        bool double float float16 float32 float64 half int int8 int16 int32 int64 long uint8
        get_default_dtype
    """),
    "torch.linalg": _names("""
        cross det diagonal eigh eigvalsh inv matmul matrix_exp matrix_norm matrix_power multi_dot
        norm pinv slogdet solve svd svdvals vecdot vector_norm
    """),
    "torch.special": _names("""
        entr erf erfc erfinv exp2 expit expm1 i0 i0e i1 i1e log1p log_ndtr log_softmax logit
        logsumexp ndtr ndtri sinc softmax xlog1py xlogy
    """),
    "torch.jit": frozenset(),
    "torch.nn": frozenset(),
    "torch.nn.functional": ACTIVATIONS | _names("""
        cosine_similarity gelu hardshrink huber_loss l1_loss log_softmax logsigmoid mse_loss
        normalize one_hot pad pairwise_distance sigmoid smooth_l1_loss softmax softmin softplus
        softshrink softsign tanh tanhshrink
    """),
    "math": _names("""
        acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist e erf
        erfc exp exp2 expm1 fabs factorial floor fmod fsum gamma gcd hypot inf isclose isfinite
        isinf isnan log log10 log1p log2 nan pi pow prod radians remainder sin sinh sqrt tan tanh
        tau trunc
    """),
}  # fmt: skip

ANNOTATION_MODULES = _names("typing collections.abc")
"""They may be imported, for use in annotations, which are never evaluated."""

ATTRIBUTES = _OPERATIONS | _names("""
    T mT data device dim dtype ndim ndimension nelement shape size indices values eps tiny
    bool byte double float half int long to type type_as item tolist contiguous
    expand expand_as repeat reshape_as unfold view view_as new_full new_ones new_tensor new_zeros
    copy count endswith get index items join keys startswith
""")  # fmt: skip
"""What may follow a dot on a value: a tensor, a list, a dict or `memory`."""

MUTATORS = frozenset(f"{name}_" for name in _OPERATIONS) | _names("""
    copy_ fill_ zero_ append extend insert pop setdefault update
""")  # fmt: skip
"""Methods that change their object. Rewards may use them on their own values."""
