//! Serde on top of [`Node`], with errors and values that keep their place.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use crate::node::{Content, Node};
use crate::scalar::Typed;
use crate::source::Location;

impl Node {
    /// Reads the node as a `T`, as leniently as Go programs read YAML: null is an empty list,
    /// mapping or string, and any scalar serves as a string.
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T, DeserializeError> {
        T::deserialize(NodeDeserializer(self)).map_err(|error| error.at(self))
    }
}

/// A node does not have the shape that was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeserializeError {
    pub message: String,
    /// The way from the node that was deserialized to the one at fault, as in `ports[0].port`.
    pub path: String,
    pub location: Option<Location>,
}

impl DeserializeError {
    fn at(mut self, node: &Node) -> Self {
        self.location = self.location.or_else(|| node.location());
        self
    }

    fn under(mut self, step: &str) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{step}{dot}{}", self.path);
        self
    }
}

impl fmt::Display for DeserializeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for DeserializeError {}

impl de::Error for DeserializeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), path: String::new(), location: None }
    }
}

/// A value and where it was written.
///
/// The place is `None` for what came from no file, under other deserializers, and inside
/// `#[serde(flatten)]` and untagged enums, which buffer their input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Located<T> {
    pub value: T,
    pub location: Option<Location>,
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Serde has no channel for a place. Asked for a newtype of this name, [`NodeDeserializer`]
/// answers with a map of one entry: from the place to the value.
const LOCATED: &str = "$tenantry_manifests::Located";

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(LOCATED, LocatedVisitor(PhantomData))
    }
}

struct LocatedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for LocatedVisitor<T> {
    type Value = Located<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Located<T>, D::Error> {
        Ok(Located { value: T::deserialize(inner)?, location: None })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Located<T>, A::Error> {
        let location = map.next_key::<(String, usize, usize)>()?;
        let location =
            location.map(|(file, line, column)| Location { file: file.into(), line, column });
        Ok(Located { value: map.next_value()?, location })
    }
}

struct PlaceThenValue<'de>(&'de Node);

impl<'de> de::MapAccess<'de> for PlaceThenValue<'de> {
    type Error = DeserializeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let Some(Location { file, line, column }) = self.0.location() else { return Ok(None) };
        let parts: [serde_json::Value; 3] = [(*file).into(), line.into(), column.into()];
        seed.deserialize(SeqDeserializer::new(parts.into_iter()))
            .map(Some)
            .map_err(de::Error::custom)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<S::Value> {
        seed.deserialize(NodeDeserializer(self.0))
    }
}

type Outcome<T> = Result<T, DeserializeError>;

#[derive(Clone, Copy)]
struct NodeDeserializer<'de>(&'de Node);

impl<'de> NodeDeserializer<'de> {
    fn items(self) -> Items<'de> {
        Items(self.0.items().iter().enumerate())
    }

    fn entries(self) -> Entries<'de> {
        Entries { rest: self.0.entries().iter(), current: None }
    }
}

impl<'de> Deserializer<'de> for NodeDeserializer<'de> {
    type Error = DeserializeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match &self.0.content {
            Content::List(_) => visitor.visit_seq(self.items()),
            Content::Mapping(_) => visitor.visit_map(self.entries()),
            Content::Scalar(scalar) => match scalar.typed() {
                Typed::Null => visitor.visit_unit(),
                Typed::Bool(value) => visitor.visit_bool(value),
                Typed::Integer(value) => match u64::try_from(value) {
                    Ok(value) => visitor.visit_u64(value),
                    Err(_) => visitor.visit_i64(value),
                },
                Typed::Float(value) => visitor.visit_f64(value),
                Typed::String => visitor.visit_borrowed_str(&scalar.text),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match self.0.as_bool() {
            Some(value) => visitor.visit_bool(value),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match self.0.scalar() {
            Some(_) => visitor.visit_borrowed_str(self.0.as_str().unwrap_or_default()),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        if self.0.is_null() {
            visitor.visit_seq(self.items())
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match self.0.content {
            // A derived struct would take a list for its fields in order.
            Content::List(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &"a mapping")),
            _ if self.0.is_null() => visitor.visit_map(self.entries()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Outcome<V::Value> {
        if name == LOCATED {
            visitor.visit_map(PlaceThenValue(self.0))
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        match self.0.as_str() {
            Some(variant) => visitor.visit_enum(variant.into_deserializer()),
            None if self.0.entries().len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(self.entries()))
            }
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf
        unit unit_struct tuple tuple_struct identifier
    }
}

struct Items<'de>(std::iter::Enumerate<std::slice::Iter<'de, Node>>);

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = DeserializeError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        let result = seed.deserialize(NodeDeserializer(item));
        result.map(Some).map_err(|error| error.at(item).under(&format!("[{index}]")))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

struct Entries<'de> {
    rest: std::slice::Iter<'de, (Node, Node)>,
    current: Option<&'de (Node, Node)>,
}

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = DeserializeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        self.current = self.rest.next();
        let Some((key, _)) = self.current else { return Ok(None) };
        let name = BorrowedStrDeserializer::<DeserializeError>::new(key.key_text());
        seed.deserialize(name).map(Some).map_err(|error| error.at(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<S::Value> {
        let Some((key, value)) = self.current else {
            return Err(de::Error::custom("a value was asked for before its key"));
        };
        let result = seed.deserialize(NodeDeserializer(value));
        result.map_err(|error| error.at(value).under(key.key_text()))
    }
}
