// Terms about a centre, and their running sums. `<term>_add` takes one more value into a sum whose
// centre follows the values. `<term>_moved` gives what a sum would have been about another centre,
// and `<term>_centre` the centre of `count` values whose maximum or sum is `fold`.

typedef struct { real centre, total, count; } Running;

INLINE real exp_about(real x, real centre) { return exp_real(x - centre); }
// Finite, so that values of minus infinity add nothing.
INLINE real exp_about_centre(real fold, real count) { return max_real(fold, -REAL_MAX); }
INLINE Running exp_about_add(Running sum, real x) {
    const real rise = x - sum.centre, ratio = exp_real(-fabs(rise));
    sum.total = rise > 0 ? sum.total * ratio + 1 : sum.total + ratio;
    sum.centre = rise > 0 ? x : sum.centre;
    return sum;
}
INLINE real exp_about_moved(real from, real total, real count, real to) { return total * exp_real(from - to); }
#define exp_about_start {-REAL_MAX, 0, 0}

INLINE real square_about(real x, real centre) { return (x - centre) * (x - centre); }
INLINE real square_about_centre(real fold, real count) { return fold / count; }
// Welford's update.
INLINE Running square_about_add(Running sum, real x) {
    const real distance = x - sum.centre;
    sum.count += 1;
    sum.centre += distance * reciprocal(sum.count);
    sum.total += distance * (x - sum.centre);
    return sum;
}
INLINE real square_about_moved(real from, real total, real count, real to) {
    return total + count * (from - to) * (from - to);
}
#define square_about_start {0, 0, 0}
