"""Operations on pixels. Nothing here holds a network or opens a file."""
