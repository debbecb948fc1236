//! The expressions of conditional fields and options.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Number(u64),
    /// `value[PATH]`: the integer at a path like that of a length.
    Value(Vec<String>),
    Binary(Operator, Box<[Condition; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    Equal,
    Unequal,
    BitAnd,
}

impl Operator {
    /// From the loosest to the tightest. Unlike in C, `&` binds more tightly than `==`.
    pub(crate) const LEVELS: [&[Self]; 3] =
        [&[Self::Or], &[Self::Equal, Self::Unequal], &[Self::BitAnd]];

    pub(crate) fn sign(self) -> &'static str {
        match self {
            Self::Or => "||",
            Self::Equal => "==",
            Self::Unequal => "!=",
            Self::BitAnd => "&",
        }
    }

    pub(crate) fn with_sign(sign: &str) -> Option<Self> {
        let mut all = Self::LEVELS.into_iter().flatten().copied();
        all.find(|operator| operator.sign() == sign)
    }
}

impl Condition {
    /// `None` if `value` does not know one of the integers.
    pub fn holds(&self, value: &impl Fn(&[String]) -> Option<u64>) -> Option<bool> {
        self.evaluate(value).map(|number| number != 0)
    }

    fn evaluate(&self, value: &impl Fn(&[String]) -> Option<u64>) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Value(path) => value(path),
            Self::Binary(operator, sides) => {
                let (left, right) = (sides[0].evaluate(value)?, sides[1].evaluate(value)?);
                Some(match operator {
                    Operator::Or => (left | right != 0).into(),
                    Operator::Equal => (left == right).into(),
                    Operator::Unequal => (left != right).into(),
                    Operator::BitAnd => left & right,
                })
            }
        }
    }

    pub(crate) fn negated(self) -> Self {
        Self::Binary(Operator::Equal, Box::new([self, Self::Number(0)]))
    }

    pub(crate) fn paths(&self) -> Vec<&[String]> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Value(path) => vec![path.as_slice()],
            Self::Binary(_, sides) => sides.iter().flat_map(Self::paths).collect(),
        }
    }
}
