//! The REST client, against the emulator and the stand-in.
