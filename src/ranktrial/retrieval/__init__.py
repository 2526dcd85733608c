"""The interface of a search, and the stages that can wrap any search. It knows no backend."""
