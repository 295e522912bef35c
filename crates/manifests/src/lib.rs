//! Reads YAML and JSON from files, folders or stdin into trees whose every node knows its place.
//!
//! [`read`] gives an [`Input`]: the [`File`]s that parsed, and what was [`Skipped`] and why. A
//! file holds documents, each a [`Node`], and documents hold Kubernetes [`Object`]s. Walk a node
//! by hand, or deserialize it and wrap the parts whose place you need in [`Located`].
//!
//! [`render`] first runs the kustomizations and charts among the files, and gives one input for each
//! [`Overlay`], whose nodes have the places of the text that they were made from.
//!
//! ```
//! use tenantry_manifests::{Input, Located};
//!
//! let text = "apiVersion: v1\nkind: Service\nspec:\n  externalIPs:\n  - 192.0.2.1\n";
//! let input = Input::from_text("service.yaml", text);
//! let service = input.objects().next().unwrap();
//! let addresses = service.node().at(&["spec", "externalIPs"]).unwrap();
//! let addresses: Vec<Located<String>> = addresses.deserialize().unwrap();
//! assert_eq!(addresses[0].location.as_ref().unwrap().to_string(), "service.yaml:5");
//! ```

mod de;
mod embedded;
mod input;
pub mod limits;
mod node;
mod object;
mod parse;
mod render;
mod scalar;
mod skipped;
mod source;
mod template;
mod walk;
mod words;

pub use de::{DeserializeError, Located};
pub use input::{File, Input, ReadError, STDIN_NAME, read};
pub use node::Node;
pub use object::Object;
pub use render::{
    Overlay, RenderError, RenderOptions, Rendered, UnknownOverlay, is_unknown_value, render,
};
pub use skipped::{Contents, SkipReason, Skipped};
pub use source::{Location, Source, Span};
pub use template::has_helm_action;
pub use words::{nearest, visible};
