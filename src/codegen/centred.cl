// Terms about a centre. `<term>_centre` is the centre of `count` values whose maximum or sum is
// `fold`, and `<term>_moved` is what a sum about that centre would have been about another.

INLINE real exp_about(real x, real centre) { return exp_real(x - centre); }
// Finite, so that values of minus infinity add nothing.
INLINE real exp_about_centre(real fold, real count) { return max_real(fold, -REAL_MAX); }
INLINE real exp_about_moved(real from, real total, real count, real to) { return total * exp_real(from - to); }

INLINE real square_about(real x, real centre) { return (x - centre) * (x - centre); }
INLINE real square_about_centre(real fold, real count) { return mean_so_far(fold, max_real(count, 1)); }
INLINE real square_about_moved(real from, real total, real count, real to) {
    return total + count * (from - to) * (from - to);
}
