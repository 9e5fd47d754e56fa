"""The inspector and the report."""

from fastapi import APIRouter

router = APIRouter()
