// The eltwise algorithms and their gradients, for primitives and post-ops alike.
//
// eltwise_<name>(x, alpha, beta) is the function, and
// eltwise_<name>_backward(diff, x, alpha, beta) is diff times its slope at x.
// Where <name> ends in _use_dst_for_bwd, the gradient's x is the forward result.
//
// Every function keeps NaN, so none clamps with fmin or fmax, which drop it.
// None overflows on the way to a finite result, and infinities give the limit.

// x * weight, where a weight that has vanished outweighs an infinite x.
INLINE real weighted(real x, real weight) { return weight == 0 ? weight : x * weight; }

INLINE real clamped(real x, real low, real high) { return x < low ? low : x > high ? high : x; }

INLINE real logistic(real x) { return reciprocal(1 + exp_real(-x)); }

// s * (1 - s) for s = logistic(x), without the cancellation where s nears 1.
INLINE real logistic_slope(real x) {
    real e = exp_real(-fabs(x));
    return e * reciprocal((1 + e) * (1 + e));
}

// The probability that a standard normal variable is below x.
INLINE real normal_below(real x) {
    if (sizeof(real) > sizeof(float)) return REAL(0.5) * erfc(x * REAL(-0.70710678118654752));
    // The tail is exp(-x^2 / 2) times a smooth function of k, fitted to a relative 1e-7 for
    // |x| <= 14, where floats end. This is under half the instructions of erfc.
    real k = reciprocal(1 + REAL(0.305) * fabs(x));
    real fit = REAL(0.0367761331);
    fit = fit * k - REAL(0.153314548);
    fit = fit * k + REAL(0.186289121);
    fit = fit * k - REAL(0.0385129452);
    fit = fit * k + REAL(0.12131024);
    fit = fit * k + REAL(0.103332015);
    fit = fit * k + REAL(0.122481252);
    fit = fit * k + REAL(0.121638781);
    real tail = fit * k * exp2_real(x * x * REAL(-0.72134752044448170));
    return x < 0 ? tail : 1 - tail;
}

#define ELTWISE(name) INLINE real eltwise_##name(real x, real alpha, real beta)
#define GRADIENT(name) \
    INLINE real eltwise_##name##_backward(real diff, real x, real alpha, real beta)

ELTWISE(abs) { return fabs(x); }
GRADIENT(abs) { return x > 0 ? diff : x < 0 ? -diff : 0; }

ELTWISE(clip) { return clamped(x, alpha, beta); }
GRADIENT(clip) { return alpha < x && x <= beta ? diff : 0; }

ELTWISE(clip_v2) { return clamped(x, alpha, beta); }
GRADIENT(clip_v2) { return alpha < x && x < beta ? diff : 0; }
ELTWISE(clip_v2_use_dst_for_bwd) { return clamped(x, alpha, beta); }
GRADIENT(clip_v2_use_dst_for_bwd) { return eltwise_clip_v2_backward(diff, x, alpha, beta); }

ELTWISE(elu) { return x > 0 ? x : alpha * expm1(x); }
GRADIENT(elu) { return x > 0 ? diff : diff * alpha * exp(x); }
ELTWISE(elu_use_dst_for_bwd) { return eltwise_elu(x, alpha, beta); }
GRADIENT(elu_use_dst_for_bwd) { return x > 0 ? diff : diff * (x + alpha); }

ELTWISE(exp) { return exp(x); }
GRADIENT(exp) { return diff * exp(x); }
ELTWISE(exp_use_dst_for_bwd) { return exp(x); }
GRADIENT(exp_use_dst_for_bwd) { return diff * x; }

ELTWISE(gelu_erf) {
    if (DOUBLE || !NARROW_RESULTS) return weighted(x, normal_below(x));
    // Half the instructions, from a fit of the tail's logarithm. The tail is within 6e-7, as by
    // way of erf, but its relative error grows to 0.5% at 5.5 and 1.5% beyond. At 15 it is zero.
    real t = fmin(fabs(x), 15);
    real fit = REAL(-9.02378082e-7);
    fit = fit * t + REAL(4.09366028e-5);
    fit = fit * t - REAL(7.66132468e-4);
    fit = fit * t + REAL(7.93653805e-3);
    fit = fit * t - REAL(5.30646835e-2);
    fit = fit * t - REAL(0.459062114);
    fit = fit * t - REAL(1.15111455);
    return max_real(x, 0) - t * exp2_real(fit * t - 1);
}
GRADIENT(gelu_erf) {
    real density = REAL(0.39894228040143268) * exp2_real(x * x * REAL(-0.72134752044448170));
    return diff * (normal_below(x) + weighted(x, density));
}

// (1 + tanh(u)) / 2 is logistic(2 u), and 2 u is x * gelu_cubic(x, 1), with slope gelu_cubic(x, 3).
INLINE real gelu_cubic(real x, const int weight) {
    return REAL(1.5957691216057307) + weight * REAL(0.071354816272600249) * x * x;
}
ELTWISE(gelu_tanh) { return weighted(x, logistic(x * gelu_cubic(x, 1))); }
GRADIENT(gelu_tanh) {
    real v = x * gelu_cubic(x, 1);
    return diff * (logistic(v) + weighted(x * gelu_cubic(x, 3), logistic_slope(v)));
}

ELTWISE(hardsigmoid) { return clamped(alpha * x + beta, 0, 1); }
GRADIENT(hardsigmoid) {
    real v = alpha * x + beta;
    return v <= 0 || v >= 1 ? 0 : diff * alpha;
}

ELTWISE(hardswish) { return weighted(x, eltwise_hardsigmoid(x, alpha, beta)); }
GRADIENT(hardswish) {
    real v = alpha * x + beta;
    return v <= 0 ? 0 : v >= 1 ? diff : diff * (2 * alpha * x + beta);
}

ELTWISE(linear) { return alpha * x + beta; }
GRADIENT(linear) { return diff * alpha; }

ELTWISE(log) { return log(x); }
GRADIENT(log) { return diff / x; }

ELTWISE(logistic) { return logistic(x); }
GRADIENT(logistic) { return diff * logistic_slope(x); }
ELTWISE(logistic_use_dst_for_bwd) { return logistic(x); }
GRADIENT(logistic_use_dst_for_bwd) { return diff * x * (1 - x); }

// tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2). From x = 21 on that rounds to 1 even
// in double, and up to there (n + 2)^2 fits a float.
ELTWISE(mish) {
    real e = exp_real(x > 21 ? 21 : x);
    real n = e * (e + 2);
    return x > 21 ? x : weighted(x, n * reciprocal(n + 2));
}
GRADIENT(mish) {
    real e = exp_real(x > 21 ? 21 : x);
    real n = e * (e + 2);
    real slope = n / (n + 2) + weighted(x, 4 * e * (e + 1) / ((n + 2) * (n + 2)));
    return x > 21 ? diff : diff * slope;
}

// The usual exponents are exact this way, and a small part of the cost of pow.
INLINE real raised(real x, real exponent) {
    if (exponent == 1) return x;
    if (exponent == 2) return x * x;
    return pow(x, exponent);
}
ELTWISE(pow) { return alpha * raised(x, beta); }
GRADIENT(pow) { return beta == 0 ? 0 : diff * alpha * beta * raised(x, beta - 1); }

ELTWISE(relu) { return x < 0 ? weighted(x, alpha) : x; }
GRADIENT(relu) { return x > 0 ? diff : diff * alpha; }
ELTWISE(relu_use_dst_for_bwd) { return eltwise_relu(x, alpha, beta); }
GRADIENT(relu_use_dst_for_bwd) { return eltwise_relu_backward(diff, x, alpha, beta); }

ELTWISE(round) { return rint(x); }

ELTWISE(soft_relu) {
    real v = alpha * x;
    return (v > 0 ? x : 0) + log1p(exp(-fabs(v))) / alpha;
}
GRADIENT(soft_relu) { return diff * logistic(alpha * x); }

ELTWISE(sqrt) { return sqrt(x); }
GRADIENT(sqrt) { return diff / (2 * sqrt(x)); }
ELTWISE(sqrt_use_dst_for_bwd) { return sqrt(x); }
GRADIENT(sqrt_use_dst_for_bwd) { return diff / (2 * x); }

ELTWISE(square) { return x * x; }
GRADIENT(square) { return diff * 2 * x; }

ELTWISE(swish) { return weighted(x, logistic(alpha * x)); }
GRADIENT(swish) {
    real v = alpha * x;
    return diff * (logistic(v) + weighted(v, logistic_slope(v)));
}

ELTWISE(tanh) { return tanh(x); }
GRADIENT(tanh) { return diff * (4 * logistic_slope(2 * x)); }
ELTWISE(tanh_use_dst_for_bwd) { return tanh(x); }
GRADIENT(tanh_use_dst_for_bwd) { return diff * (1 - x) * (1 + x); }

#undef ELTWISE
#undef GRADIENT
