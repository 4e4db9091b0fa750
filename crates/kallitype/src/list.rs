//! Lets coordinates, values, loops and arguments be written as one item, a tuple of mixed items, or an array.

macro_rules! list_trait {
    ($(#[$doc:meta])* $name:ident of $item:ty) => {
        $(#[$doc])*
        pub trait $name {
            /// The items, in order.
            fn into_list(self) -> Vec<$item>;
        }

        impl<A: Into<$item>> $name for A {
            fn into_list(self) -> Vec<$item> {
                vec![self.into()]
            }
        }

        impl<A: Into<$item>, const N: usize> $name for [A; N] {
            fn into_list(self) -> Vec<$item> {
                self.into_iter().map(Into::into).collect()
            }
        }

        impl<A: Into<$item>> $name for Vec<A> {
            fn into_list(self) -> Vec<$item> {
                self.into_iter().map(Into::into).collect()
            }
        }

        impl<A: Into<$item> + Clone> $name for &[A] {
            fn into_list(self) -> Vec<$item> {
                self.to_vec().into_list()
            }
        }

        list_trait!(tuples $name of $item: A a, B b, C c, D d, E e, F f, G g, H h,);
    };
    (tuples $name:ident of $item:ty:) => {
        impl $name for () {
            fn into_list(self) -> Vec<$item> {
                Vec::new()
            }
        }
    };
    (tuples $name:ident of $item:ty: $First:ident $first:ident, $($Rest:ident $rest:ident,)*) => {
        impl<$First: Into<$item>, $($Rest: Into<$item>),*> $name for ($First, $($Rest,)*) {
            fn into_list(self) -> Vec<$item> {
                let ($first, $($rest,)*) = self;
                vec![$first.into(), $($rest.into()),*]
            }
        }

        list_trait!(tuples $name of $item: $($Rest $rest,)*);
    };
}

pub(crate) use list_trait;
