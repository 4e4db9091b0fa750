//! The interpreter's inputs and outputs.

use kallitype_ir::{Type, Value};

/// The values in a box, with dimension 0 innermost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    ty: Type,
    region: Vec<(i32, i32)>,
    values: Vec<Value>,
}

impl Array {
    /// `region` has a min and an extent for each dimension. Each value is cast to `ty`.
    pub fn from_fn(ty: Type, region: &[(i32, i32)], mut value: impl FnMut(&[i32]) -> Value) -> Self {
        Self { ty, region: region.to_vec(), values: points(region).map(|point| value(&point).cast(ty)).collect() }
    }

    pub fn zeros(ty: Type, region: &[(i32, i32)]) -> Self {
        Self::from_fn(ty, region, |_| Value::zero(ty))
    }

    /// From dense little-endian memory, which must hold all of `region`.
    pub fn from_bytes(ty: Type, region: &[(i32, i32)], bytes: &[u8]) -> Self {
        let mut elements = bytes.chunks_exact(ty.bytes());
        Self::from_fn(ty, region, |_| {
            let mut slot = [0; 8];
            slot[..ty.bytes()].copy_from_slice(elements.next().expect("the bytes cover the region"));
            Value::from_slot(ty, u64::from_le_bytes(slot))
        })
    }

    /// As dense little-endian memory.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.values.iter().flat_map(|value| value.to_slot().to_le_bytes().into_iter().take(self.ty.bytes())).collect()
    }

    pub fn ty(&self) -> Type {
        self.ty
    }

    pub fn region(&self) -> &[(i32, i32)] {
        &self.region
    }

    /// In the order of [`Array::points`].
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    pub fn points(&self) -> impl Iterator<Item = Vec<i32>> {
        points(&self.region)
    }

    /// Nothing if `point` is outside.
    pub fn get(&self, point: &[i32]) -> Option<Value> {
        let mut offset = 0;
        for (x, (min, extent)) in point.iter().zip(&self.region).rev() {
            let x = x.checked_sub(*min).filter(|x| (0..*extent).contains(x))?;
            offset = offset * *extent as usize + x as usize;
        }
        Some(self.values[offset])
    }

    pub(crate) fn with_values(&self, values: Vec<Value>) -> Self {
        Self { ty: self.ty, region: self.region.clone(), values }
    }
}

/// Every point of a box, with dimension 0 changing fastest.
pub(crate) fn points(region: &[(i32, i32)]) -> impl Iterator<Item = Vec<i32>> {
    let first = region.iter().map(|(min, extent)| (*extent > 0).then_some(*min)).collect();
    std::iter::successors(first, move |point: &Vec<i32>| {
        let dim = point.iter().zip(region).position(|(x, (min, extent))| x.wrapping_sub(*min) + 1 < *extent)?;
        let mut next = point.clone();
        next[dim] = next[dim].wrapping_add(1);
        for (x, (min, _)) in next.iter_mut().zip(&region[..dim]) {
            *x = *min;
        }
        Some(next)
    })
}
