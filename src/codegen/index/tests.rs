//! Seeded expressions, against the same arithmetic on plain integers at every point of their axes.

use super::*;
use crate::codegen::{Bound, Rewrite};

type Point = [i64; 3];

struct Random(u64);

impl Random {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        options[(self.0 >> 33) as usize % options.len()]
    }
}

/// An index, and what it must be at each point.
struct Sample {
    index: Index,
    values: Vec<i64>,
}

struct Space {
    axes: [Axis; 3],
    points: Vec<Point>,
}

impl Space {
    fn new(axes: [Axis; 3]) -> Self {
        let [_, middle, inner] = axes.map(|axis| axis.extent);
        let point = |n| [n / inner / middle, n / inner % middle, n % inner];
        Self { axes, points: (0..Axis::volume(&axes)).map(point).collect() }
    }

    fn draw(&self, random: &mut Random, depth: u32) -> Sample {
        if depth == 0 {
            let which = random.pick(&[0, 1, 2]);
            let values = self.points.iter().map(|point| point[which]).collect();
            return Sample { index: self.axes[which].into(), values };
        }
        let Sample { index, values } = self.draw(random, depth - 1);
        // Sizes with common factors, since those are what the rules look for.
        let size: i64 = random.pick(&[1, 2, 3, 4, 6, 8, 12, 16]);
        let signed = size * random.pick(&[1, 1, -1]);
        let each = |change: &dyn Fn(i64) -> i64| values.iter().copied().map(change).collect();
        let (index, values) = match random.pick(&['+', '*', '/', '%', ',', ',']) {
            '+' => (index + signed, each(&|value| value + signed)),
            '*' => (index * signed, each(&|value| value * signed)),
            '/' => (index / size, each(&|value| value.div_euclid(size))),
            '%' => (index % size, each(&|value| value.rem_euclid(size))),
            _ => {
                let other_depth = random.pick(&[0, depth - 1]);
                let other = self.draw(random, other_depth);
                let sums = values.iter().zip(other.values).map(|(a, b)| a * signed + b);
                (index * signed + other.index, sums.collect())
            }
        };
        Sample { index, values }
    }

    /// As a kernel computes it, whose division is unsigned.
    fn evaluate(&self, index: &Index, point: Point) -> i64 {
        let atom = |atom: &Atom| match atom {
            Atom::Axis(axis) => point[self.axes.iter().position(|own| own == axis).unwrap()],
            Atom::Quotient(dividend, divisor) => {
                let dividend = self.evaluate(dividend, point);
                assert!(dividend >= 0, "{index:?} divides {dividend} at {point:?}");
                dividend / divisor
            }
            Atom::Gather(_) => unreachable!("none is drawn"),
        };
        index.constant + index.terms.iter().map(|(it, factor)| atom(it) * factor).sum::<i64>()
    }

    fn values(&self, index: &Index) -> Vec<i64> {
        self.points.iter().map(|&point| self.evaluate(index, point)).collect()
    }
}

fn for_each_sample(check: impl Fn(&Space, Sample, u64)) {
    for seed in 0..2000 {
        let mut random = Random(seed);
        let space = Space::new([(); 3].map(|()| Axis::new(random.pick(&[1, 2, 3, 4, 8]))));
        let sample = space.draw(&mut random, 1 + seed as u32 % 5);
        check(&space, sample, seed);
    }
}

#[test]
fn simplifying_keeps_every_value_within_the_range() {
    for_each_sample(|space, Sample { index, values }, seed| {
        assert_eq!(space.values(&index), values, "seed {seed}: {index:?}");
        let (min, max) = index.range();
        assert!(values.iter().all(|value| (min..=max).contains(value)), "seed {seed}: {index:?}");
    });
}

#[test]
fn steps_multiples_and_vectors_hold_where_they_are_claimed() {
    for_each_sample(|space, Sample { index, values }, seed| {
        let vector = space.axes[2];
        for row in values.chunks(vector.extent as usize) {
            if let Some(step) = index.step(vector) {
                assert!(row.windows(2).all(|pair| pair[1] - pair[0] == step), "seed {seed}");
            }
            assert!(!index.is_vector(vector) || row[0] % vector.extent == 0, "seed {seed}");
            assert!(!index.is_multiple_of(4) || row.iter().all(|it| it % 4 == 0), "seed {seed}");
        }
    });
}

#[test]
fn walking_axes_in_vectors_visits_their_points_in_order() {
    for_each_sample(|space, Sample { index, values }, seed| {
        let width = gcd(values.len() as i64, 4);
        let vectors = Space::new([1, values.len() as i64 / width, width].map(Axis::new));
        let position = vectors.axes[1] * width + vectors.axes[2];
        let walked = Rewrite::default().walk(&space.axes, position).index(&index);
        assert_eq!(vectors.values(&walked), values, "seed {seed}: {index:?}");
    });
}

#[test]
fn a_coarser_bound_holds_at_the_same_points() {
    for_each_sample(|space, Sample { index, values }, seed| {
        let extent = Random(seed).pick(&[4, 7, 8, 24]);
        let coarse = Bound::new(index, extent).coarsened();
        for (value, coarse_value) in values.iter().zip(space.values(&coarse.index)) {
            let holds = (0..coarse.extent).contains(&coarse_value);
            assert_eq!(holds, (0..extent).contains(value), "seed {seed}");
        }
    });
}

#[test]
fn the_dims_of_a_dense_tensor_merge() {
    let position = Index::from(Axis::new(3 * 75 * 7));
    assert_eq!(Index::ravel(position.unravel(&[3, 75, 7]), &[3, 75, 7]), position);
}

#[test]
fn an_element_drops_out_of_a_quotient_by_whole_vectors() {
    let [vector, within] = [1000, 8].map(Axis::new);
    assert_eq!((vector * 8 + within) / 320, vector / 40);
    assert!(((vector * 8 + within) % 320).is_vector(within));
    assert!(!((vector * 8 + within) % 75).is_vector(within));
}
