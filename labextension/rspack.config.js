// The default ids are hashes of absolute paths, so the committed build would differ in every checkout.
module.exports = { optimization: { moduleIds: "natural", chunkIds: "natural" } };
