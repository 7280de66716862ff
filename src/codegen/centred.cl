// Terms about a centre. `<term>_centre` is the centre of `count` values whose maximum or sum is
// `anchor`, and `<term>_recentred` is what a sum about that centre would have been about another.

INLINE real exp_about(real x, real centre) { return exp_real(x - centre); }
// Finite, so that values of minus infinity add nothing.
INLINE real exp_about_centre(real anchor, real count) { return max_real(anchor, -real_max()); }
INLINE real exp_about_recentred(real from, real total, real count, real to) { return total * exp_real(from - to); }

INLINE real square_about(real x, real centre) { return (x - centre) * (x - centre); }
INLINE real square_about_centre(real anchor, real count) { return mean_so_far(anchor, max_real(count, 1)); }
INLINE real square_about_recentred(real from, real total, real count, real to) {
    return total + count * (from - to) * (from - to);
}
