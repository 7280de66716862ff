//! Loads that are made ahead of their use, side by side in an array of words.

use crate::codegen::{Axis, Element, Formula, Rewrite};
use crate::kernels::space::ceil_div;

pub struct Fetched {
    loads: Vec<Load>,
    pub words: i64,
}

struct Load {
    element: Element,
    first_word: i64,
    /// Whether all steps of a row have the same, so that only a chunk's first holds it.
    is_steady: bool,
}

impl Fetched {
    /// The steps are along `terms`.
    pub fn new(elements: &[Element], terms: &[Axis], width: i64, rewrite: &mut Rewrite) -> Self {
        let (mut loads, mut words) = (Vec::new(), 0);
        for element in elements {
            let is_steady = !element.load().varies_along(terms);
            loads.push(Load { element: rewrite.element(element), first_word: words, is_steady });
            words += ceil_div(width * element.data_type.bits(), 32);
        }
        Self { loads, words: words.max(1) }
    }

    /// `arrays` are the words of this step, and of the first.
    pub fn fetch(&self, formula: &mut Formula, arrays: [&str; 2]) {
        self.loads.iter().for_each(|load| formula.fetch(&load.element, &load.words(arrays)));
    }

    pub fn bind(&self, formula: &mut Formula, arrays: [&str; 2]) {
        self.loads.iter().for_each(|load| formula.bind_fetched(&load.element, load.words(arrays)));
    }
}

impl Load {
    fn words(&self, arrays: [&str; 2]) -> String {
        format!("({} + {})", arrays[usize::from(self.is_steady)], self.first_word)
    }
}
