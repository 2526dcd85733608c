"""Why a document scores as it does, or does not match."""
