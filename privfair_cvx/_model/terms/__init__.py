"""The algebra of terms, the roles that a term can play, and the catalog of terms."""
