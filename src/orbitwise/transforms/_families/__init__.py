"""Each family: what it does, its words for people, and its code in other libraries."""
