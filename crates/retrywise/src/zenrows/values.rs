//! The closed sets of values that parameters take.

use std::fmt;

/// An enum that displays as the API spells it. Each variant's docs give that spelling.
macro_rules! values {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $wire:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $wire, "`")] $variant,)+
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $wire,)+ })
            }
        }
    };
}

values! {
    /// What to turn the page into. With none, it comes as HTML.
    ResponseType {
        Markdown = "markdown",
        Plaintext = "plaintext",
        Pdf = "pdf",
    }
}

values! {
    /// What the request appears to come from.
    Device {
        Desktop = "desktop",
        Mobile = "mobile",
    }
}

values! {
    /// How Extract works. Only `Auto` falls back to Autoparse.
    ExtractMode {
        Auto = "auto",
        Native = "native",
        Standard = "standard",
    }
}

values! {
    /// A screenshot's file format.
    ScreenshotFormat {
        Png = "png",
        Jpeg = "jpeg",
    }
}

values! {
    /// A kind of resource that the browser can be kept from loading.
    Resource {
        EventSource = "eventsource",
        Fetch = "fetch",
        Font = "font",
        Image = "image",
        Manifest = "manifest",
        Media = "media",
        Other = "other",
        Script = "script",
        Stylesheet = "stylesheet",
        TextTrack = "texttrack",
        WebSocket = "websocket",
        Xhr = "xhr",
    }
}

values! {
    /// A kind of data that can be picked out of a page.
    Output {
        All = "*",
        Audios = "audios",
        Emails = "emails",
        Favicon = "favicon",
        Hashtags = "hashtags",
        Headings = "headings",
        Images = "images",
        Links = "links",
        Menus = "menus",
        Metadata = "metadata",
        PhoneNumbers = "phone_numbers",
        Tables = "tables",
        Videos = "videos",
    }
}
